"""labels and its cache, and the methods that remove children."""

import warnings
import weakref
from collections.abc import Callable, Mapping

from prometheus_client.metrics import MetricWrapperBase

from . import _core
from ._family import Values, set_family, shared_family
from ._patch import Method, accelerate, replace_method
from ._values import value_of

MOST_CHILDREN = 32_768  # in this process, of all metrics

_client_labels = MetricWrapperBase.labels
_client_remove = MetricWrapperBase.remove
_client_clear = MetricWrapperBase.clear
_client_remove_by_labels: Callable[..., None] | None = getattr(MetricWrapperBase, "remove_by_labels", None)

_parents = weakref.WeakSet[MetricWrapperBase]()
_child_count = 0  # removals are subtracted only when it reaches the limit


def patch() -> None:
    accelerate(MetricWrapperBase, "labels", Method.LABELS, "_shmetrics_cache", _labels)
    replace_method(MetricWrapperBase, "remove", _remove)
    replace_method(MetricWrapperBase, "clear", _clear)
    if _client_remove_by_labels:
        replace_method(MetricWrapperBase, "remove_by_labels", _remove_by_labels)
    warnings.filterwarnings(
        "ignore", "(Removal of|Clearing) labels has not been implemented", module="prometheus_client"
    )


def _cache_of(parent: MetricWrapperBase) -> _core.Cache:
    cache: _core.Cache | None = getattr(parent, "_shmetrics_cache", None)
    if cache is None:
        cache = _core.Cache(tuple(parent._labelnames))
        parent._shmetrics_cache = cache  # type: ignore[attr-defined]
        _parents.add(parent)
    return cache


def _labels(self: MetricWrapperBase, /, *labelvalues: object, **labelkwargs: object) -> MetricWrapperBase:
    """Runs when the cache has no such child."""
    global _child_count
    child = _client_labels(self, *labelvalues, **labelkwargs)
    if shared_family(child) is None:
        set_family(self, None)  # its children have the only copy of their values, so none is evicted
        return child
    key = tuple(child._labelvalues)
    value = value_of(child)
    if value is None:
        _cache_of(self).add(key, child)
    elif value.is_refused:
        self._metrics.pop(key, None)  # there may be room next time
        return child
    else:
        _cache_of(self).add(key, child, value)
    _child_count += 1
    if _child_count > MOST_CHILDREN:
        _evict()
    return child


def _evict() -> None:
    """Forgets the largest metrics' children. Their series stay, and a child that the application holds still works."""
    global _child_count
    parents = sorted(_parents, key=lambda parent: len(parent._metrics))
    _child_count = sum(len(parent._metrics) for parent in parents)
    while parents and _child_count > MOST_CHILDREN * 3 // 4:
        parent = parents.pop()
        family = shared_family(parent)
        if family is None:
            continue
        _child_count -= len(parent._metrics)
        _cache_of(parent).clear()
        with parent._lock:
            children = parent._metrics
            parent._metrics = {key: children[key] for key in list(family.functions) if key in children}


def _remove(self: MetricWrapperBase, *labelvalues: object) -> None:
    family = shared_family(self)
    if family is None or not self._is_parent() or len(labelvalues) != len(self._labelnames):
        _client_remove(self, *labelvalues)
        return
    key = tuple(map(str, labelvalues))
    has_one_series = self._type not in ("info", "stateset")
    labels = dict(zip(self._labelnames, key, strict=True))
    try:
        _client_remove(self, *key)
    except KeyError:
        # Older clients raise for a missing child, but another process may have made this one.
        exists = family.read(key) if has_one_series else any(found[: len(key)] == key for found in family.series())
        if not exists:
            raise
    _cache_of(self).discard(key)
    family.functions.pop(key, None)
    if has_one_series:
        family.delete(key)
    else:
        family.delete_matching(labels)


def _clear(self: MetricWrapperBase) -> None:
    _client_clear(self)
    if self._is_parent():
        _remove_matching(self, {})


def _remove_by_labels(self: MetricWrapperBase, labels: dict[str, str]) -> None:
    assert _client_remove_by_labels
    _client_remove_by_labels(self, labels)
    if labels:
        _remove_matching(self, {name: str(value) for name, value in labels.items()})


def _remove_matching(parent: MetricWrapperBase, labels: Mapping[str, str]) -> None:
    family = shared_family(parent)
    if family is None:
        return

    def matches(key: Values) -> bool:
        return labels.items() <= dict(zip(parent._labelnames, key, strict=True)).items()

    _cache_of(parent).clear()
    for key in filter(matches, list(family.functions)):
        family.functions.pop(key, None)
    family.delete_matching(labels)
