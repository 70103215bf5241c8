"""What stands in for the client's value objects, which applications and subclasses also call."""

from collections.abc import Mapping
from typing import NoReturn

from . import _core, _segment
from ._family import Family, Mode, Reading, Values
from ._segment import encode

# core.h's operations
COUNT, ADD, SET, OBSERVE = 1, 2, 4, 8

_MOST_LOGGED_CHARACTERS = 100


class Value(_core.Series):
    """One series. For a histogram or a summary, its value is the sum."""

    __slots__ = ("family", "is_kept", "is_refused", "reads_own_share", "values")

    def __init__(self, family: Family, values: Values, *, reads_own_share: bool = True) -> None:
        self.family = family
        self.values = values
        self.reads_own_share = reads_own_share
        self.is_kept = False
        self.is_refused = False

    def create(self) -> None:
        """Shows the series, and changes no value that it has."""
        definition = self.family.definition
        is_most_recent = definition.type == "gauge" and definition.mode == Mode.SHARED
        if is_most_recent or not self.family.handle:
            return  # as in multiprocess mode, it is shown once it is set
        self._bind()
        if self.is_kept and definition.mode != Mode.SHARED:
            self.update(ADD, 0, ())  # for this worker's share

    def _bind(self) -> None:
        definition = self.family.definition
        if definition.type == "gauge":
            operations = SET if definition.mode == Mode.SHARED else ADD | SET
        else:
            operations = COUNT if definition.type == "counter" else OBSERVE
        self.is_kept = self.bind(self.family.handle, encode(self.values), operations)
        self.is_refused = not self.is_kept

    def write(self, operation: int, amount: float, exemplar: Mapping[str, str] | None = None) -> None:
        amount = 0.0 + amount  # raises what the client's arithmetic does
        if not self.family.is_usable():
            return
        if not self.is_kept:
            self._bind()
        self.update(operation, amount, encode([*exemplar, *map(str, exemplar.values())]) if exemplar else ())

    def report(self, result: int, amount: float) -> None:
        """Logs an update that the library did not take as it was. The library has counted it."""
        _segment.forward_log()
        reason = _core.refusal_name(result)
        if reason and _segment.may_log(reason):
            values = [value[:_MOST_LOGGED_CHARACTERS] for value in self.values]
            _segment.log(_segment.WARNING, f"refused an update of {self.family.name}{values} by {amount}: {reason}")

    def inc(self, amount: float) -> None:
        self.write(self._operation(for_counter=COUNT, for_gauge=ADD), amount)

    def set(self, value: float, timestamp: float | None = None) -> None:
        operation = self._operation(for_counter=COUNT, for_gauge=SET)
        if operation == COUNT:
            self.family.delete(self.values)  # which makes it start from zero
        self.write(operation, value)

    def _operation(self, *, for_counter: int, for_gauge: int) -> int:
        if self.family.definition.type in ("histogram", "summary"):
            _refuse_partial_observation()
        return for_counter if self.family.definition.type == "counter" else for_gauge

    def get(self) -> float:
        reading = self.family.read(self.values) or Reading()
        return reading.own if self.reads_own_share else reading.value

    def set_exemplar(self, exemplar: object) -> None:
        """Does nothing, as in multiprocess mode: the library takes an exemplar only with its update."""

    def get_exemplar(self) -> None:
        return None


class Count:
    """A summary's count, or one of a histogram's buckets, to read."""

    __slots__ = ("bucket", "value")

    def __init__(self, value: Value, bucket: int | None = None) -> None:
        self.value = value
        self.bucket = bucket

    def get(self) -> float:
        reading = self.value.family.read(self.value.values, self.bucket or 0) or Reading()
        return reading.observations if self.bucket is None else reading.bucket

    def get_exemplar(self) -> None:
        return None

    def inc(self, amount: float) -> NoReturn:
        _refuse_partial_observation()

    set = inc


def _refuse_partial_observation() -> NoReturn:
    raise TypeError("shmetrics cannot change a sum, a count or a bucket on its own; call observe")


def value_of(metric: object) -> Value | None:
    value = getattr(metric, "_value", None) or getattr(metric, "_sum", None)
    return value if isinstance(value, Value) else None
