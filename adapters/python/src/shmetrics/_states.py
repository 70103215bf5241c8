"""Info and Enum. Each is a shared gauge with more labels, in which the latest call of any process wins."""

from collections.abc import Mapping

from prometheus_client.metrics import Enum, Info

from . import _registries
from ._family import Definition, Family, Values, family_of, set_family, shared_family
from ._patch import replace_method
from ._values import ADD, SET, Value

_MOST_TRIES = 10
_FEW_CHILDREN = 1000

_client_info = Info.info
_client_enum_init = Enum.__init__
_client_state = Enum.state


class _InfoFamily(Family):
    """What an Info holds in place of a family. Each set of keys that info() is given has a family of its own."""

    def __init__(self, info: Info) -> None:
        super().__init__(family_of(info).definition, info._documentation, info._unit)
        self._variants: dict[Values, Family] = {}
        # The series that any process has made, by child. Some may be gone.
        self._known: dict[Values, set[tuple[Family, Values]]] = {}
        self._most_known = _FEW_CHILDREN

    def variant(self, info: Info, keys: Values) -> Family:
        family = self._variants.get(keys)
        if family is None:
            family = family_of(info, keys)
            family.metrics = self.metrics
            family.register()
            self._variants[keys] = family
        return family

    def take_series_of(self, child: Values) -> set[tuple[Family, Values]]:
        """Returns a child's series, and forgets them. It reads only what the segment has gained since the last call."""
        is_outgrown = len(self._known) > self._most_known  # other processes may have removed many
        if is_outgrown:
            self._known = {}
        for family in list(self._variants.values()):
            for values in family.series(only_added=not is_outgrown):
                self.remember(family, values)
        if is_outgrown:
            self._most_known = 2 * len(self._known) + _FEW_CHILDREN
        return self._known.pop(child, set())

    def remember(self, family: Family, values: Values) -> None:
        self._known.setdefault(values[: len(self.definition.labels)], set()).add((family, values))

    def series(self, *, only_added: bool = False) -> list[Values]:
        return [values for family in list(self._variants.values()) for values in family.series()]

    def remove_matching(self, labels: Mapping[str, str]) -> None:
        if labels.keys() == set(self.definition.labels):
            for family, values in self.take_series_of(tuple(labels[name] for name in self.definition.labels)):
                family.delete(values)
            return
        for family in list(self._variants.values()):
            family.remove_matching(labels)


_infos: dict[Definition, _InfoFamily] = {}


def patch() -> None:
    replace_method(Info, "__init__", _init_info)
    replace_method(Info, "info", _info)
    replace_method(Enum, "__init__", _init_enum)
    replace_method(Enum, "state", _state)


def _init_info(self: Info, *args: object, **kwargs: object) -> None:
    super(Info, self).__init__(*args, **kwargs)  # type: ignore[arg-type]
    # Nothing is registered yet, since the keys are not known.
    definition = family_of(self).definition
    family = _infos.get(definition) or _infos.setdefault(definition, _InfoFamily(self))
    set_family(self, family)
    if not self._labelvalues:
        family.documentation = self._documentation
        family.metrics.add(self)
        _registries.update_listing(self)


def _info(self: Info, val: dict[str, str]) -> None:
    _client_info(self, val)
    variants = shared_family(self)
    if not isinstance(variants, _InfoFamily):
        return
    labels = dict(sorted((str(key), str(value)) for key, value in val.items()))
    child = tuple(self._labelvalues)
    family = variants.variant(self, tuple(labels))
    values = (*child, *labels.values())
    # Of two processes that race, both may stay, but never neither.
    for earlier_family, earlier in variants.take_series_of(child) - {(family, values)}:
        earlier_family.delete(earlier)
    Value(family, values).write(SET, 1)
    variants.remember(family, values)


def _init_enum(self: Enum, *args: object, **kwargs: object) -> None:
    _client_enum_init(self, *args, **kwargs)  # type: ignore[arg-type]
    family = family_of(self, [self._name])
    set_family(self, family)
    if not self._labelvalues:
        family.register()
        family.metrics.add(self)
        _registries.update_listing(self)
    if self._is_parent() or not family.handle:
        return
    # A starting worker leaves the state as it is, also if another sets it just now.
    first, *others = states = list(_state_values(self, family).values())
    for value in states:
        value.bind_series()
    if not any(value.get() for value in states):
        for value in others:
            value.write(ADD, 0)  # a worker carries only what it has written to a new file
        first.write(SET, 1)
        if any(value.get() for value in others):
            first.write(SET, 0)


def _state_values(metric: Enum, family: Family) -> dict[str, Value]:
    return {state: Value(family, (*metric._labelvalues, str(state))) for state in metric._states}


def _state(self: Enum, state: str) -> None:
    _client_state(self, state)
    family = shared_family(self)
    if family is None:
        return
    others = _state_values(self, family)
    chosen = others.pop(state)
    # Processes that race can leave no state or two. The one that writes last sees that, and writes again.
    for _ in range(_MOST_TRIES):
        chosen.write(SET, 1)
        for value in others.values():
            value.write(SET, 0)
        if not chosen.is_kept or sum(value.get() for value in (chosen, *others.values())) == 1:
            return
