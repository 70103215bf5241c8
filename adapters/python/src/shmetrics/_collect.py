"""What a registry shows, and the client's collect methods."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set

from prometheus_client import REGISTRY, CollectorRegistry, multiprocess
from prometheus_client.metrics import Counter, Enum, Gauge, Histogram, Info, MetricWrapperBase, Summary
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector, RestrictedRegistry
from prometheus_client.samples import Sample

from _shmetrics_start import has_multiprocess_folder

from . import _objects, _process, _registries, _scope, _segment
from ._family import Family, by_name, escape_name, shared_family
from ._page import family_name
from ._patch import replace_function, replace_method

_client_samples = MetricWrapperBase._samples
_client_merge: Callable[[Iterable[str], bool], Iterable[Metric]] = MultiProcessCollector.merge
_client_get_sample_value = CollectorRegistry.get_sample_value
_CLIENT_COLLECT = MetricWrapperBase.collect
_CLIENT_MULTI_SAMPLES = MetricWrapperBase._multi_samples
_CLIENT_CHILD_SAMPLES = {kind._child_samples for kind in (Counter, Gauge, Histogram, Summary, Info, Enum)}


class Contents:
    """What a registry shows: objects that this process has computed, and families of the segment."""

    def __init__(self, registry: object) -> None:
        self.local: list[Metric] = []
        self.families: dict[str, Family] = {}
        self.has_whole_segment = False
        self.sample_names: Set[str] | None = None  # from name[]
        if isinstance(registry, RestrictedRegistry):
            self.sample_names = registry._name_set
            registry = registry._registry
        self._is_default = registry is REGISTRY
        self._unlisted = set[str]()  # families that are in the segment, and not on this page
        is_private = isinstance(registry, CollectorRegistry) and not self._is_default
        self._is_multiprocess = _has_multiprocess_collector(registry)
        shows_own = _scope.is_showing_own() or (is_private and has_multiprocess_folder())
        with _scope.showing_own(shows_own and not self._is_multiprocess):
            self._add(registry)
        if self.has_whole_segment and not self._is_multiprocess:
            self._unlisted = _registries.unlisted_names() - self.families.keys()
        self._add_function_gauges()
        self.local = self.restricted(self.local)

    @staticmethod
    def knows(registry: object) -> bool:
        """Reports whether the registry's collect is ours. Any other must be called."""
        if isinstance(registry, MultiProcessCollector):
            return _method(registry, "collect") is _collect_merged and registry.merge is _merge
        if isinstance(registry, RestrictedRegistry) and _method(registry, "collect") is _collect:
            return isinstance(registry._registry, CollectorRegistry)
        return _method(registry, "collect") is _collect

    def _add(self, registry: object) -> None:
        if not isinstance(registry, CollectorRegistry):
            self.has_whole_segment = True  # a MultiProcessCollector
            return
        # Another worker may have made metrics that this one has not.
        self.has_whole_segment |= registry is REGISTRY and not _scope.is_showing_own()
        with registry._lock:
            collectors = dict(registry._collector_to_names)
            if registry._target_info:
                self.local.append(registry._target_info_metric())
        nameless = getattr(registry, "_collectors_without_names", ())
        for collector, names in collectors.items():
            is_wanted = self.sample_names is None or collector in nameless or not self.sample_names.isdisjoint(names)
            if Contents.knows(collector) and not isinstance(collector, RestrictedRegistry):
                self._add(collector)
            elif is_wanted:
                self._add_collector(collector)
            elif isinstance(collector, MultiProcessCollector):  # a subclass, which has no names
                self.local += collector.collect()

    def _add_collector(self, collector: Collector) -> None:
        family = shared_family(collector)
        is_for_all = self._is_default or self._is_multiprocess
        shows_own = _scope.is_showing_own() or (family and not is_for_all and _scope.shows_own(collector))
        if shows_own:
            self.local += collector.collect()
        elif family and _shows_plain_values(collector):
            self.families[family.name] = family
        elif _process.measures_this_process(collector):
            self.families |= {shared.name: shared for shared in _process.publish(collector)}
        else:
            self.local += collector.collect()

    def _add_function_gauges(self) -> None:
        for family in list((by_name if self.has_whole_segment else self.families).values()):
            is_wanted = self.sample_names is None or family.definition.name in self.sample_names
            if family.functions and is_wanted and family.name not in self.names_to_leave_out():
                self.local.append(_objects.read_family(family))

    def segment_names(self) -> set[str] | None:
        """Returns the families to read from the segment, or None for all."""
        registered = {name for name, family in self.families.items() if not family.refusal}
        if self.sample_names is None:
            return None if self.has_whole_segment else registered
        wanted = {escape_name(name) for name in self.sample_names}
        wanted |= set(map(family_name, wanted))
        return wanted if self.has_whole_segment else wanted & registered

    def names_to_leave_out(self) -> set[str]:
        """Returns the names that the segment's part of the page must not have."""
        return self._unlisted | {name for metric in self.local for name in _names_on_page(metric)}

    def restricted(self, metrics: list[Metric]) -> list[Metric]:
        if self.sample_names is None:
            return metrics
        return list(filter(None, (m._restricted_metric(self.sample_names) for m in metrics)))


def _has_multiprocess_collector(registry: object) -> bool:
    if isinstance(registry, CollectorRegistry):
        return any(map(_has_multiprocess_collector, list(registry._collector_to_names)))
    return isinstance(registry, MultiProcessCollector)


def _method(instance: object, name: str) -> object:
    return getattr(getattr(instance, name, None), "__func__", None)


def _has_client_samples(metric: object) -> bool:
    overrides_child = getattr(type(metric), "_child_samples", None) not in _CLIENT_CHILD_SAMPLES
    return not overrides_child and _method(metric, "_multi_samples") is _CLIENT_MULTI_SAMPLES


def _shows_plain_values(metric: object) -> bool:
    overrides = _method(metric, "collect") is not _CLIENT_COLLECT or _method(metric, "_samples") is not _samples
    return not overrides and _has_client_samples(metric)


def _names_on_page(metric: Metric) -> set[str]:
    name = metric.name + {"counter": "_total", "info": "_info"}.get(metric.type, "")
    return set(map(escape_name, {name} | {sample.name for sample in metric.samples}))


def patch() -> None:
    replace_method(MetricWrapperBase, "_samples", _samples)
    for owner in (CollectorRegistry, RestrictedRegistry):
        owner.collect = _collect  # type: ignore[method-assign]
    MultiProcessCollector.collect = _collect_merged  # type: ignore[method-assign]
    MultiProcessCollector.merge = staticmethod(_merge)  # type: ignore[method-assign]
    replace_method(CollectorRegistry, "get_sample_value", _get_sample_value)
    replace_method(MultiProcessCollector, "__init__", _init_multiprocess_collector)
    # Without describe, registering it would read the segment and clash with the registry's own metrics.
    MultiProcessCollector.describe = lambda self: []  # type: ignore[attr-defined]
    replace_function(multiprocess.mark_process_dead, _mark_process_dead)


def _collect(self: object) -> Iterator[Metric]:
    contents = Contents(self)
    yield from contents.local
    shown = contents.names_to_leave_out()
    for metric in contents.restricted(_objects.read(contents.segment_names())):
        names = _names_on_page(metric)
        if shown.isdisjoint(names):
            shown |= names
            yield metric
    if contents.sample_names is None:
        yield from (_objects.empty_metric(family) for name, family in contents.families.items() if name not in shown)


def _collect_merged(self: MultiProcessCollector) -> Iterable[Metric]:
    """Goes through merge, which a subclass may override."""
    merged: Iterable[Metric] = self.merge([], accumulate=True)
    return merged


def _merge(files: Iterable[str], accumulate: bool = True) -> Iterable[Metric]:
    """The segment takes the place of the files. Only code that compacts those files does not accumulate."""
    return list(_collect(MultiProcessCollector(None))) if accumulate else _client_merge(files, accumulate)


def _samples(self: MetricWrapperBase) -> Iterable[Sample]:
    family = shared_family(self)
    if family is None or self._labelvalues:
        return _client_samples(self)
    is_own = _scope.is_showing_own() or _scope.shows_own(self)
    if is_own and not hasattr(self, "_shmetrics_has_forgotten"):
        with _scope.showing_own():
            own = list(_client_samples(self))
        return _with_quantiles(own, family) if hasattr(self, "_shmetrics_quantiles") else own
    if _has_client_samples(self):
        return [s._replace(name=s.name.removeprefix(self._name)) for s in _objects.read_family(family).samples]
    return _samples_by_subclass(self, family) if self._labelnames else _client_samples(self)


def _with_quantiles(own: list[Sample], family: Family) -> Iterator[Sample]:
    """Adds each series' quantiles. Those are all processes', since no process keeps its own."""
    quantiles = defaultdict[tuple[str | None, ...], list[Sample]](list)
    labels = family.definition.labels
    for sample in _objects.read_family(family).samples:
        if "quantile" in sample.labels:
            quantiles[tuple(map(sample.labels.get, labels))].append(sample._replace(name=""))
    for sample in own:
        yield from quantiles.pop(tuple(map(sample.labels.get, labels)), ())
        yield sample


def _samples_by_subclass(parent: MetricWrapperBase, family: Family) -> Iterable[Sample]:
    """Lets a subclass make the samples, from a child for each series of any process."""
    width = len(parent._labelnames)
    keys = dict.fromkeys([*(values[:width] for values in family.series()), *family.functions])
    view = object.__new__(type(parent))
    vars(view).update(vars(parent), _metrics={key: MetricWrapperBase.labels(parent, *key) for key in keys})
    return view._multi_samples()


def _get_sample_value(self: CollectorRegistry, name: str, labels: dict[str, str] | None = None) -> float | None:
    """Takes this process's sample of a gauge that has one for each."""
    value = _client_get_sample_value(self, name, labels)
    if value is None and escape_name(name) in by_name:
        return _client_get_sample_value(self, name, {"pid": str(os.getpid()), **(labels or {})})
    return value


def _init_multiprocess_collector(
    self: MultiProcessCollector, registry: CollectorRegistry | None, path: str | None = None
) -> None:
    # A subclass may look for files there. The segment is no folder, and so has none.
    self._path = path or os.environ.get("PROMETHEUS_MULTIPROC_DIR", _segment.path)
    if registry:
        registry.register(self)


def _mark_process_dead(pid: int, path: str | None = None) -> None:
    """A worker's gauges end with it."""
