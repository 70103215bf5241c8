"""labels and its cache, and the methods that remove children."""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import cast

from prometheus_client.metrics import MetricWrapperBase

from . import _core, _scope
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


class _Unlocked:
    """A parent as the client's labels needs it, but without its lock.

    A signal handler or a finalizer may call labels while its thread is in there, and a fork may copy a held lock.
    """

    _lock = contextlib.nullcontext()
    _child: MetricWrapperBase | None = None

    def __init__(self, parent: MetricWrapperBase) -> None:
        self._parent = parent

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._parent.__class__

    @property
    def _metrics(self) -> "_Unlocked":
        return self

    def __getattr__(self, name: str) -> object:
        return getattr(self._parent, name)

    def __str__(self) -> str:
        return str(self._parent)

    def __contains__(self, key: Values) -> bool:
        self._child = self._parent._metrics.get(key)
        return self._child is not None

    def __setitem__(self, key: Values, child: MetricWrapperBase) -> None:
        children = cast(dict[Values, MetricWrapperBase], self._parent._metrics)
        self._child = children.setdefault(key, child)  # of two threads, the first wins

    def __getitem__(self, key: Values) -> MetricWrapperBase | None:
        return self._child


def _labels(self: MetricWrapperBase, /, *labelvalues: object, **labelkwargs: object) -> MetricWrapperBase:
    """Runs when the cache has no such child."""
    global _child_count
    child = _client_labels(cast(MetricWrapperBase, _Unlocked(self)), *labelvalues, **labelkwargs)
    if shared_family(child) is None:
        set_family(self, None)  # its children have the only copy of their values, so none is evicted
        return child
    key = tuple(child._labelvalues)
    value = value_of(child)
    if value is None:
        _cache_of(self).add(key, child)
    elif value.is_refused:
        if not _scope.is_for_running_call(self):
            self._metrics.pop(key, None)
            self._shmetrics_has_forgotten = True  # type: ignore[attr-defined]
        return child  # uncached, since there may be room next time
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
        if _scope.is_for_running_call(parent):
            continue  # its registry shows what the children hold, and ends with them
        _cache_of(parent).clear()
        children = parent._metrics
        parent._metrics = {key: children[key] for key in list(family.functions) if key in children}
        parent._shmetrics_has_forgotten = True  # type: ignore[attr-defined]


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
        family.remove(key)
    else:
        family.remove_matching(labels)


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
    _cache_of(parent).clear()
    for key in list(family.functions):
        if family.matches(key, labels):
            family.functions.pop(key, None)
    family.remove_matching(labels)
