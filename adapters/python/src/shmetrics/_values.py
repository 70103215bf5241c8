"""What stands in for the client's value objects, which applications and subclasses also call."""

import bisect
import math
import time
from collections.abc import Mapping

from prometheus_client.samples import Exemplar

from . import _core, _scope, _segment
from ._family import Family, Reading, Values
from ._segment import encode

# core.h's operations
COUNT, ADD, SET, OBSERVE = 1, 2, 4, 8

_NO_BUCKET = -1  # stands for a series' value, or its sum
_MOST_OBSERVATIONS = 2**32 - 1  # in one call of the library
_MOST_COUNT = 2**48  # in one call of inc; a count above 2**52 is damage
_MOST_LOGGED_CHARACTERS = 100


class Value(_core.Series):
    """One series. For a histogram or a summary, its value is the sum.

    It also keeps this process's own values, for a registry that shows those.
    """

    __slots__ = ("exemplars", "family", "is_kept", "is_refused", "reads_own_share", "values")

    def __init__(self, family: Family, values: Values, *, reads_own_share: bool = True) -> None:
        self.family = family
        self.values = values
        self.reads_own_share = reads_own_share
        self.is_kept = False
        self.is_refused = False
        self.exemplars: dict[int, Exemplar] | None = None  # this process's own, by bucket

    def create(self) -> None:
        """Shows the series, and changes no value that it has."""
        definition = self.family.definition
        if definition.is_only_set or not self.family.handle:
            return  # as in multiprocess mode, it is shown once it is set
        self.bind_series()
        if self.is_kept and definition.has_shares:
            self.update(ADD, 0, ())  # for this worker's share

    def bind_series(self) -> None:
        definition = self.family.definition
        if definition.type == "gauge":
            operations = SET if definition.is_only_set else ADD | SET
        else:
            operations = COUNT if definition.type == "counter" else OBSERVE
        self.is_kept = self.bind(self.family.handle, encode(self.values), operations)
        self.is_refused = not self.is_kept

    def _is_writable(self) -> bool:
        if not self.family.is_usable():
            return False
        if not self.is_kept:
            self.bind_series()
        return True

    def write(self, operation: int, amount: float, exemplar: Mapping[str, str] | None = None) -> None:
        amount = 0.0 + amount  # raises what the client's arithmetic does
        self.note_own(operation, amount)
        if exemplar:
            bucket = bisect.bisect_left(self.family.definition.bounds, amount) if operation == OBSERVE else _NO_BUCKET
            self.set_exemplar(Exemplar(dict(exemplar), amount, time.time()), bucket)
        if self._is_writable():
            self.update(operation, amount, encode([*exemplar, *map(str, exemplar.values())]) if exemplar else ())

    def report(self, result: int, amount: float) -> None:
        """Logs an update that the library did not take as it was. The library has counted it."""
        _segment.forward_log()
        reason = _core.refusal_name(result)
        if reason and _segment.may_log(reason):
            values = [value[:_MOST_LOGGED_CHARACTERS] for value in self.values]
            _segment.log(_segment.WARNING, f"refused an update of {self.family.name}{values} by {amount}: {reason}")

    def own(self, bucket: int = _NO_BUCKET) -> float:
        return self.add_own(bucket, 0)

    def inc(self, amount: float) -> None:
        kind = self.family.definition.type
        if kind in ("counter", "gauge"):
            self.write(COUNT if kind == "counter" else ADD, amount)
        else:
            self.add_own(_NO_BUCKET, amount)
            self._add_observations(0, 0, amount)

    def set(self, value: float, timestamp: float | None = None) -> None:
        kind = self.family.definition.type
        if kind == "gauge":
            self.write(SET, value)
        elif kind == "counter":
            self.family.delete(self.values)  # which makes it start from zero
            self.note_own(SET, 0)
            self.write(COUNT, value)
        else:
            self.inc(value - self.own())

    def add_to_bucket(self, bucket: int, amount: float) -> None:
        """The segment counts whole observations, so a fraction waits for the rest of its unit."""
        if not abs(amount) <= _MOST_COUNT:
            self._add_observations(bucket, 0, math.nan)  # which the library refuses and counts
            return
        before = self.own(bucket)
        gain = math.floor(self.add_own(bucket, amount)) - math.floor(before)
        if gain >= 0:
            self._add_observations(bucket, gain, 0)
            return
        # A count can fall only by a reset, which is for all processes.
        self.family.delete(self.values)
        self._add_observations(0, 0, self.own())
        for each in range(len(self.family.definition.bounds) + 1):
            self._add_observations(each, max(math.floor(self.own(each)), 0), 0)

    def _add_observations(self, bucket: int, count: int, total: float) -> None:
        if not self._is_writable():
            return
        full_calls, rest = divmod(count, _MOST_OBSERVATIONS)
        for _ in range(full_calls):
            self.add_observations(bucket, _MOST_OBSERVATIONS, 0)
        self.add_observations(bucket, rest, total)

    def get(self) -> float:
        if _scope.is_showing_own():
            return self.own()
        reading = self.family.read(self.values) or Reading()
        return reading.own if self.reads_own_share else reading.value

    def set_exemplar(self, exemplar: Exemplar, bucket: int = _NO_BUCKET) -> None:
        """The segment takes an exemplar only with its update, so this one stays in the process."""
        self.exemplars = {**(self.exemplars or {}), bucket: exemplar}

    def get_exemplar(self, bucket: int = _NO_BUCKET) -> Exemplar | None:
        return self.exemplars.get(bucket) if self.exemplars else None


class Count:
    """A summary's count, or one of a histogram's buckets. A bucket that repeats a bound reads as empty."""

    __slots__ = ("bucket", "is_repeat", "value")

    def __init__(self, value: Value, bucket: int, *, is_repeat: bool = False) -> None:
        self.value = value
        self.bucket = bucket
        self.is_repeat = is_repeat

    def get(self) -> float:
        if self.is_repeat:
            return 0.0
        if _scope.is_showing_own():
            return self.value.own(self.bucket)
        return (self.value.family.read(self.value.values, self.bucket) or Reading()).bucket

    def inc(self, amount: float) -> None:
        self.value.add_to_bucket(self.bucket, amount)

    def set(self, value: float, timestamp: float | None = None) -> None:
        self.inc(value if self.is_repeat else value - self.value.own(self.bucket))

    def set_exemplar(self, exemplar: Exemplar) -> None:
        self.value.set_exemplar(exemplar, self.bucket)

    def get_exemplar(self) -> Exemplar | None:
        return None if self.is_repeat else self.value.get_exemplar(self.bucket)


def value_of(metric: object) -> Value | None:
    value = getattr(metric, "_value", None) or getattr(metric, "_sum", None)
    return value if isinstance(value, Value) else None
