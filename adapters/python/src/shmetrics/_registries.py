"""Registering and unregistering, and which of the segment's families the default registry leaves out.

The default registry shows the whole segment, since another worker may have made metrics that this
one has not. So a worker that keeps a metric out of it says so in the segment: it makes a series
of a gauge to which nobody gives a value, and which therefore no page shows.
"""

from prometheus_client import REGISTRY, CollectorRegistry
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.registry import Collector

from . import _scope
from ._family import Definition, Family, Mode, family_with, shared_family
from ._patch import replace_method
from ._values import Value

_MARKS = Definition("gauge", "python_metrics_outside_default_registry", ("name",), Mode.LIVE_MAX)

_client_register = CollectorRegistry.register
_client_unregister = CollectorRegistry.unregister

_unlisted = set[str]()  # by this process, whose marks a new file would lack


def patch() -> None:
    replace_method(CollectorRegistry, "register", _register)
    replace_method(CollectorRegistry, "unregister", _unregister)


def _marks() -> Family:
    family = family_with(_MARKS, "")
    if not family.handle and not family.refusal:
        family.register()
    return family


def unlisted_names() -> set[str]:
    return _unlisted | {name for (name,) in _marks().series()}


def unlist(name: str) -> None:
    _unlisted.add(name)
    if _marks().handle:
        Value(_marks(), (name,)).bind_series()


def update_listing(collector: object) -> None:
    family = shared_family(collector)
    if family is None or not isinstance(collector, MetricWrapperBase):
        return
    listed = shared_family(REGISTRY._names_to_collectors.get(collector._name))
    if listed and listed.name == family.name:
        _unlisted.discard(family.name)
        _marks().delete((family.name,))
    else:
        unlist(family.name)


def _add_if_new(registry: CollectorRegistry, metric: MetricWrapperBase) -> bool:
    """Registers as the client does. The client also copies every name, which makes many registrations quadratic."""
    with registry._lock:
        names = registry._get_names(metric)
        if not names or any(name in registry._names_to_collectors for name in names):
            return False
        registry._names_to_collectors.update(dict.fromkeys(names, metric))
        registry._collector_to_names[metric] = names
    return True


def _register(self: CollectorRegistry, collector: Collector) -> None:
    if not (isinstance(collector, MetricWrapperBase) and _add_if_new(self, collector)):
        _client_register(self, collector)
    if self is REGISTRY:
        update_listing(collector)
    elif isinstance(collector, MetricWrapperBase) and not hasattr(collector, "_shmetrics_family"):
        _scope.set_scope(collector, _scope.scope_of(self))  # its constructor is registering it


def _unregister(self: CollectorRegistry, collector: Collector) -> None:
    """Frees the metric's name for another definition. Its series stay, since other processes may write them."""
    _client_unregister(self, collector)
    family = shared_family(collector)
    if family and isinstance(collector, MetricWrapperBase):
        family.metrics.discard(collector)
    if self is REGISTRY:
        update_listing(collector)
