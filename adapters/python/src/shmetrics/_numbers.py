"""Counter, Gauge, Histogram and Summary: where their values live, and their updates."""

import bisect
import time
from collections.abc import Callable

from prometheus_client import metrics, values
from prometheus_client.metrics import Counter, Enum, Gauge, Histogram, Info, MetricWrapperBase, Summary

from . import _registries, _segment
from ._family import NO_QUANTILES, family_of, set_family, shared_family
from ._patch import Method, accelerate, replace_method
from ._values import COUNT, OBSERVE, Count, Value, value_of

Exemplar = dict[str, str] | None

_client_init = MetricWrapperBase.__init__
_client_counter_inc = Counter.inc
_client_histogram_observe = Histogram.observe
_client_summary_observe = Summary.observe
_client_set_function = Gauge.set_function
_client_gauge_samples = Gauge._child_samples
_validate_exemplar: Callable[[dict[str, str]], None] = vars(metrics)["_validate_exemplar"]


def patch() -> None:
    replace_method(MetricWrapperBase, "__init__", _init)
    replace_method(Counter, "_metric_init", _init_counter)
    replace_method(Gauge, "_metric_init", _init_gauge)
    replace_method(Histogram, "_metric_init", _init_observer)
    replace_method(Summary, "_metric_init", _init_observer)
    replace_method(Gauge, "set_function", _set_function)
    Histogram._buckets = _Derived(_buckets)  # type: ignore[assignment]
    Summary._count = _Derived(lambda summary: Count(summary._sum, 0))
    accelerate(Counter, "inc", Method.COUNTER_INC, "_value", _counter_inc)
    accelerate(Gauge, "inc", Method.GAUGE_INC, "_value", Gauge.inc)
    accelerate(Gauge, "dec", Method.GAUGE_DEC, "_value", Gauge.dec)
    accelerate(Gauge, "set", Method.GAUGE_SET, "_value", Gauge.set)
    accelerate(Histogram, "observe", Method.HISTOGRAM_OBSERVE, "_sum", _histogram_observe)
    accelerate(Summary, "observe", Method.SUMMARY_OBSERVE, "_sum", _summary_observe)


def _init(self: MetricWrapperBase, *args: object, **kwargs: object) -> None:
    # The segment sees only what the client and the metric's registry have accepted.
    _client_init(self, *args, **kwargs)  # type: ignore[arg-type]
    if isinstance(self, (Info, Enum)):
        return
    value = value_of(self)
    is_parent = self._labelnames and not self._labelvalues
    if not isinstance(self, (Counter, Gauge, Histogram, Summary)) or (value is None and not is_parent):
        if _segment.may_log("own values"):
            _segment.log(_segment.WARNING, f"{self._name} is not shared: its class makes its own values")
        return
    family = value.family if value else family_of(self)
    set_family(self, family)
    if not self._labelvalues:
        family.documentation = self._documentation
        family.quantiles = getattr(self, "_shmetrics_quantiles", NO_QUANTILES)
        family.functions.clear()
        family.register()
        family.metrics.add(self)
        _registries.update_listing(self)
    if value:
        value.create()


def _new_value(metric: MetricWrapperBase, *, reads_own_share: bool = True) -> Value:
    return Value(family_of(metric), tuple(metric._labelvalues), reads_own_share=reads_own_share)


def _init_counter(self: Counter) -> None:
    self._value = _new_value(self)
    self._created = time.time()


def _init_gauge(self: Gauge) -> None:
    # A subclass that makes its own samples puts what it reads on the page.
    self._value = _new_value(self, reads_own_share=type(self)._child_samples is _client_gauge_samples)


def _init_observer(self: Histogram | Summary) -> None:
    self._sum = _new_value(self)
    self._sum.keep_own_buckets(self._sum.family.packed_bounds)
    self._created = time.time()


class _Derived:
    """An attribute that is made at each use, since updates do not need it. An instance may set its own."""

    def __init__(self, make: Callable[[Histogram], object]) -> None:
        self._make = make

    def __get__(self, instance: Histogram | None, owner: type | None = None) -> object:
        return self if instance is None else self._make(instance)


def _buckets(histogram: Histogram) -> list[Count]:
    bounds = histogram._upper_bounds
    distinct = histogram._sum.family.definition.bounds
    return [
        Count(histogram._sum, bisect.bisect_left(distinct, bound), is_repeat=i > 0 and bound == bounds[i - 1])
        for i, bound in enumerate(bounds)
    ]


def _write_with_exemplar(value: Value, operation: int, amount: float, exemplar: Exemplar) -> None:
    try:
        _validate_exemplar(exemplar or {})
    except Exception:
        value.write(operation, amount)  # the client too counts before it raises
        raise
    value.write(operation, amount, exemplar)


def _counter_inc(self: Counter, amount: float = 1, exemplar: Exemplar = None) -> None:
    value = value_of(self)
    if value is None or amount < 0:
        _client_counter_inc(self, amount, exemplar)
    else:
        _write_with_exemplar(value, COUNT, amount, exemplar)


def _histogram_observe(self: Histogram, amount: float, exemplar: Exemplar = None) -> None:
    value = value_of(self)
    if value is None:
        _client_histogram_observe(self, amount, exemplar)
    else:
        _write_with_exemplar(value, OBSERVE, amount, exemplar)


def _summary_observe(self: Summary, amount: float) -> None:
    value = value_of(self)
    if value is None:
        _client_summary_observe(self, amount)
    else:
        value.write(OBSERVE, amount)


def _set_function(self: Gauge, f: Callable[[], float]) -> None:
    """Takes the series out of the segment, where it would show as a zero."""
    _client_set_function(self, f)
    family = shared_family(self)
    value = value_of(self)
    if family and value:
        family.functions[value.values] = self
        self._value = values.MutexValue("gauge", self._name, self._name, (), (), "")
        for metric in list(family.metrics):
            if cache := getattr(metric, "_shmetrics_cache", None):
                cache.discard(value.values)
        family.delete(value.values)
