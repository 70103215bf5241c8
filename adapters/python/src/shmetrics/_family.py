"""A metric's definition in the segment, and operations on all of its series."""

import enum
import math
import re
import struct
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prometheus_client.metrics import Gauge, MetricWrapperBase

from . import _core, _segment
from ._segment import encode

Values = tuple[str, ...]


class Mode(enum.IntEnum):
    """shmetrics.h's gauge modes."""

    LIVE_SUM = 1
    LIVE_MAX = 2
    LIVE_MIN = 3
    PER_PROCESS = 5
    SHARED = 6
    SUM = 7
    MAX = 8
    MIN = 9
    EVERY_PROCESS = 10
    MOST_RECENT = 11
    LIVE_MOST_RECENT = 12


_MODES = {
    "all": Mode.EVERY_PROCESS,
    "liveall": Mode.PER_PROCESS,
    "sum": Mode.SUM,
    "livesum": Mode.LIVE_SUM,
    "max": Mode.MAX,
    "livemax": Mode.LIVE_MAX,
    "min": Mode.MIN,
    "livemin": Mode.LIVE_MIN,
    "mostrecent": Mode.MOST_RECENT,
    "livemostrecent": Mode.LIVE_MOST_RECENT,
}
_REPLACE, _KEEP_BOTH = 1, 2  # shmetrics.h's
_LIBRARY_TYPES = {"counter": 1, "gauge": 2, "info": 2, "stateset": 2, "histogram": 3, "summary": 4}
_NAME_SUFFIXES = {"counter": "_total", "info": "_info"}
_MOST_HELP_BYTES = 10_922
NO_QUANTILES = (b"", 0.0, 0)  # packed ranks, max_age and age_buckets


class Definition(NamedTuple):
    """In the client's words and spelling."""

    type: str
    name: str
    labels: Values
    mode: Mode = Mode.SHARED
    bounds: tuple[float, ...] = ()

    @property
    def has_shares(self) -> bool:
        """Reports whether each process has a part of its own in a series."""
        return self.mode not in (Mode.SHARED, Mode.MOST_RECENT)

    @property
    def is_only_set(self) -> bool:
        return self.mode in (Mode.MOST_RECENT, Mode.LIVE_MOST_RECENT)


class Reading(NamedTuple):
    value: float = 0.0
    own: float = 0.0
    bucket: float = 0.0


def escape_name(name: str) -> str:
    """As the client's default exposition does."""
    return re.sub(r"^[0-9]|[^a-zA-Z0-9_:]", "_", name)


def escape_label(label: str) -> str:
    return escape_name(label).replace(":", "_")


class Family:
    def __init__(self, definition: Definition, documentation: str, unit: str) -> None:
        self.definition = definition
        self.documentation = documentation
        self.unit = unit
        self.stem = escape_name(definition.name)
        self.name = self.stem + _NAME_SUFFIXES.get(definition.type, "")
        self.packed_bounds = struct.pack(f"{len(definition.bounds)}d", *definition.bounds)
        self.quantiles = NO_QUANTILES
        self.handle = 0  # until it is registered, and after a refusal
        self.refusal = ""
        # The application's metrics that have this definition, without their children.
        self.metrics = weakref.WeakSet[MetricWrapperBase]()
        # Gauges that set_function has taken out of the segment.
        self.functions: dict[Values, Gauge] = {}

    @property
    def is_escaped(self) -> bool:
        labels = self.definition.labels
        return self.stem != self.definition.name or labels != tuple(map(escape_label, labels))

    def register(self) -> None:
        """Puts the definition in the segment. It takes its name from another here only if that is out of use."""
        earlier = by_name.get(self.name)
        replaces = earlier is not None and earlier is not self and not earlier.metrics
        definition = self.definition
        help_text = str(self.documentation).encode(errors="replace")[:_MOST_HELP_BYTES]
        try:
            self.handle = _core.register(
                _segment.registry,
                _LIBRARY_TYPES[definition.type],
                definition.mode,
                self.name,
                help_text.decode(errors="ignore").encode(),  # the cut may have split a character
                encode(map(escape_label, definition.labels)),
                self.packed_bounds,
                _REPLACE if replaces else _KEEP_BOTH,
                self.quantiles,
            )
        except OSError as error:
            self.handle = 0
            self.refusal = f"{self.name[:100]!r} is left off the page, and its updates are dropped: {error}"
            _segment.log(_segment.ERROR, self.refusal)
        else:
            by_name[self.name] = self
        _segment.forward_log()

    def is_usable(self) -> bool:
        """Counts an update as dropped if it is not."""
        if not self.handle and not self.refusal:
            self.register()
        if self.handle:
            return True
        _core.count_error(_segment.registry)
        if _segment.may_log("refused metric"):
            _segment.log(_segment.WARNING, self.refusal)
        return False

    def read(self, values: Values, bucket: int = 0) -> Reading | None:
        found = _core.read(self.handle, encode(values), bucket) if self.handle else None
        return Reading(*found) if found else None

    def series(self, *, only_added: bool = False) -> list[Values]:
        """Returns the label values that any process has written. only_added leaves out most that it has returned."""
        listed, count = _core.list_series(self.handle, only_added) if self.handle else (b"", 0)
        values = [value.decode() for value in listed.split(b"\xff")]
        width = len(self.definition.labels)
        return [tuple(values[i * width : (i + 1) * width]) for i in range(count)]

    def delete(self, values: Values) -> None:
        if self.handle:
            _core.delete(self.handle, encode(values))

    def remove(self, values: Values) -> None:
        """Deletes a series, but leaves any parts that other live processes have in it."""
        if self.handle and self.definition.has_shares:
            _core.withdraw(self.handle, encode(values))
        else:
            self.delete(values)

    def matches(self, values: Values, labels: Mapping[str, str]) -> bool:
        return labels.items() <= dict(zip(self.definition.labels, values, strict=True)).items()

    def remove_matching(self, labels: Mapping[str, str]) -> None:
        if self.definition.has_shares:
            for values in self.series():
                if self.matches(values, labels):
                    self.remove(values)
        elif self.handle and labels:
            _core.delete_matching(self.handle, encode([*map(escape_label, labels), *labels.values()]))
        elif self.handle:
            _core.reset(self.handle)


_by_definition: dict[Definition, Family] = {}
by_name: dict[str, Family] = {}  # the registered ones, by their names on the page


def family_of(metric: MetricWrapperBase, extra_labels: Sequence[str] = ()) -> Family:
    labels = (*metric._labelnames, *extra_labels)
    bounds: list[float] = getattr(metric, "_upper_bounds", [])
    definition = Definition(str(metric._type), metric._name, labels, _mode_of(metric), _distinct_bounds(bounds))
    return family_with(definition, metric._documentation, metric._unit)


def family_with(definition: Definition, documentation: str, unit: str = "") -> Family:
    family = _by_definition.get(definition)
    return family or _by_definition.setdefault(definition, Family(definition, documentation, unit))


def _mode_of(metric: MetricWrapperBase) -> Mode:
    if not isinstance(metric, Gauge):
        return Mode.MOST_RECENT if metric._type in ("info", "stateset") else Mode.SHARED
    mode = _MODES[metric._multiprocess_mode]
    if mode in (Mode.PER_PROCESS, Mode.EVERY_PROCESS) and "pid" in metric._labelnames:
        return Mode.LIVE_MAX  # the application tells its processes apart itself
    return mode


def _distinct_bounds(bounds: list[float]) -> tuple[float, ...]:
    return tuple([bound for bound in dict.fromkeys(bounds) if bound != math.inf])


def shared_family(metric: object) -> Family | None:
    """Returns the family that a metric counts into, or None if it keeps its own values."""
    family = getattr(metric, "_shmetrics_family", None)
    return family if isinstance(family, Family) else None


def set_family(metric: MetricWrapperBase, family: Family | None) -> None:
    metric._shmetrics_family = family  # type: ignore[attr-defined]
