"""The client's metrics of the process and its garbage collector, as those of the whole server.

Read from whichever worker answers, a counter would jump between scrapes. So a
worker adds its gain to a shared counter when it answers, and when it exits.
"""

import atexit
import functools
import os
import threading

from prometheus_client import REGISTRY, GCCollector, ProcessCollector
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from . import _registries, _segment
from ._family import Definition, Family, Mode, Values, family_with
from ._values import COUNT, SET, Value

_CPU_SECONDS = "process_cpu_seconds_total"


class _Published:
    """What one process has put into the segment."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.values: dict[tuple[Family, Values], Value] = {}


@functools.lru_cache(maxsize=1)
def _published_by(pid: int) -> _Published:
    return _Published()


def patch() -> None:
    atexit.register(_publish_at_exit)


def measures_this_process(collector: object) -> bool:
    if type(collector) is ProcessCollector:
        return collector._proc == "/proc" and collector._pid() == "self"
    return type(collector) is GCCollector


def _family_of(metric: Metric) -> Family:
    mode = Mode.LIVE_MIN if metric.name.endswith("_start_time_seconds") else Mode.LIVE_MAX
    labels = tuple(metric.samples[0].labels)
    definition = Definition(metric.type, metric.name, labels, mode if metric.type == "gauge" else Mode.SHARED)
    family = family_with(definition, metric.documentation)
    if not family.handle and not family.refusal:
        family.register()
        _registries.unlist(family.name)  # only a registry that has the collector shows it
    return family


def publish(collector: Collector) -> list[Family]:
    """Puts the collector's present values into the segment, and returns their families."""
    published = _published_by(os.getpid())
    metrics = {_family_of(metric): metric for metric in collector.collect() if metric.samples}
    if published.lock.acquire(blocking=False):  # otherwise another thread is doing the same
        try:
            for family, metric in metrics.items():
                _write(published, family, metric)
        finally:
            published.lock.release()
    return list(metrics)


def _write(published: _Published, family: Family, metric: Metric) -> None:
    for sample in metric.samples:
        values = tuple(sample.labels.values())
        value = published.values.setdefault((family, values), Value(family, values))
        if metric.type == "gauge":
            value.write(SET, sample.value)
        else:
            value.write(COUNT, max(sample.value - value.own(), 0))


def _publish_at_exit() -> None:
    # Only if some worker has shown the metrics, and not at the price of making a removed segment again.
    if os.path.exists(_segment.path) and _CPU_SECONDS in _registries.unlisted_names():
        for collector in filter(measures_this_process, list(REGISTRY._collector_to_names)):
            publish(collector)
