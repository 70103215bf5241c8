"""Info and Enum. Each is a shared gauge with more labels, in which the latest call of any process wins."""

from collections.abc import Mapping

from prometheus_client.metrics import Enum, Info

from ._family import Family, Values, by_name, family_of, set_family, shared_family
from ._patch import replace_method
from ._values import ADD, SET, Value

_MOST_TRIES = 10

_client_info = Info.info
_client_enum_init = Enum.__init__
_client_state = Enum.state


class _InfoFamily(Family):
    """What an Info holds in place of a family, since its label names come with each call of info()."""

    def current(self) -> Family | None:
        found = by_name.get(self.name)
        own_labels = self.definition.labels
        if found and found.definition.type == "info" and found.definition.labels[: len(own_labels)] == own_labels:
            return found
        return None

    def series(self) -> list[Values]:
        current = self.current()
        return current.series() if current else []

    def delete_matching(self, labels: Mapping[str, str]) -> None:
        if current := self.current():
            current.delete_matching(labels)


def patch() -> None:
    replace_method(Info, "__init__", _init_info)
    replace_method(Info, "info", _info)
    replace_method(Enum, "__init__", _init_enum)
    replace_method(Enum, "state", _state)


def _init_info(self: Info, *args: object, **kwargs: object) -> None:
    super(Info, self).__init__(*args, **kwargs)  # type: ignore[arg-type]
    # Nothing is registered yet: a definition without the keys would hide what other workers have set.
    set_family(self, _InfoFamily(family_of(self).definition, self._documentation, self._unit))


def _info(self: Info, val: dict[str, str]) -> None:
    _client_info(self, val)
    placeholder = shared_family(self)
    if not isinstance(placeholder, _InfoFamily):
        return
    labels = {str(key): str(value) for key, value in val.items()}
    own = tuple(self._labelvalues)
    family = _family_with_keys(self, placeholder.current(), set(labels))
    values = (*own, *(labels.get(key, "") for key in family.definition.labels[len(own) :]))
    # Of two processes that race, both may stay, but never neither.
    for earlier in family.series():
        if earlier[: len(own)] == own and earlier != values:
            family.delete(earlier)
    Value(family, values).write(SET, 1)


def _family_with_keys(info: Info, current: Family | None, keys: set[str]) -> Family:
    """Returns a family with these keys and the current one's, and its series. An empty label is an absent one."""
    if current:
        keys |= set(current.definition.labels[len(info._labelnames) :])
    family = family_of(info, sorted(keys))
    if family.refusal:
        return family
    family.register(replace=current is not None)
    if current and family is not current and family.handle:
        for values in current.series():
            labels = dict(zip(current.definition.labels, values, strict=True))
            Value(family, tuple(labels.get(name, "") for name in family.definition.labels)).write(SET, 1)
            current.delete(values)
    return family


def _init_enum(self: Enum, *args: object, **kwargs: object) -> None:
    _client_enum_init(self, *args, **kwargs)  # type: ignore[arg-type]
    family = family_of(self, [self._name])
    set_family(self, family)
    if not self._labelvalues:
        family.register()
        family.metrics.add(self)
    if self._is_parent() or not family.handle:
        return
    # A starting worker leaves the state as it is, also if another sets it just now.
    first, *others = states = list(_state_values(self, family).values())
    for value in states:
        value.write(ADD, 0)
    if not any(value.get() for value in states):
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
