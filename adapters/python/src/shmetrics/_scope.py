"""Whether a metric shows all processes' values or its own.

A private registry may last as long as its server, and then needs the totals. Or it is
made for one request or job, and must show only what that has counted. The client
does not say which, so the second kind is told by two signs:

- The call that made the registry is still running, in any thread, and has not kept it for later calls.
- This process has collected an earlier registry's metric of the same name.
"""

import contextlib
import itertools
import os
import sys
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType

from prometheus_client import CollectorRegistry

from _shmetrics_start import has_multiprocess_folder

from . import _core
from ._family import shared_family
from ._holders import is_kept
from ._patch import replace_method

_client_init = CollectorRegistry.__init__

_showing_own = ContextVar("shmetrics_showing_own", default=False)
_numbers = itertools.count()
_first_shown: dict[str, int] = {}  # by family, the number of the earliest scope that has shown it
_forks = 0


def patch() -> None:
    replace_method(CollectorRegistry, "__init__", _init_registry)
    os.register_at_fork(before=_count_fork, after_in_child=_start_child)


def _count_fork() -> None:
    global _forks
    _forks += 1


def _start_child() -> None:
    if has_multiprocess_folder():
        _core.forget_own_values()  # as in multiprocess mode; the plain client's child keeps them


def is_showing_own() -> bool:
    return _showing_own.get()


@contextlib.contextmanager
def showing_own(is_own: bool = True) -> Iterator[None]:
    """Makes every metric show this process's own values, or the totals."""
    token = _showing_own.set(is_own)
    try:
        yield
    finally:
        _showing_own.reset(token)


class _CallMark:
    """Marks a frame as its trace function, which nothing calls while tracing is off.

    The mark ends with the call. Keeping the frame would keep its variables alive, and its id is used again.
    """

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        pass


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _outermost_call(frame: FrameType) -> FrameType:
    """Returns the call that has led to this frame within one package, such as a view or a task."""
    while frame.f_back and (frame.f_code.co_name == "__init__" or _package_of(frame.f_back) == _package_of(frame)):
        frame = frame.f_back
    return frame


def _mark(frame: FrameType) -> weakref.ref[_CallMark] | None:
    if frame.f_trace is None:
        frame.f_trace = _CallMark()
    return weakref.ref(frame.f_trace) if isinstance(frame.f_trace, _CallMark) else None


class Scope:
    """When and where a private registry was made."""

    def __init__(self, registry: CollectorRegistry, maker: FrameType) -> None:
        call = _outermost_call(maker)
        self.number = next(_numbers)
        self._forks = _forks
        self._call = _mark(call)
        self._is_script = call.f_code.co_name == "<module>"
        self._registry = weakref.ref(registry)
        self._is_kept: dict[bool, bool] = {}  # by whether the call itself collects, as it may before it serves

    def _running_call(self) -> _CallMark | None:
        """After a fork, several processes have the registry, and so it is no longer one call's."""
        return self._call() if self._call and self._forks == _forks else None

    def is_for_running_call(self) -> bool:
        """Reports whether the call that made the registry has led to this one."""
        call = self._running_call()
        frame = sys._getframe() if call else None
        while frame is not None and frame.f_trace is not call:
            frame = frame.f_back
        return frame is not None

    def ends_with_its_call(self) -> bool:
        if self._running_call() is None:
            return False
        is_by_call = self.is_for_running_call()
        if is_by_call and self._is_script:
            return True  # a script's variables end with the script
        if is_by_call not in self._is_kept:
            registry = self._registry()
            self._is_kept[is_by_call] = registry is not None and is_kept(registry)
        return not self._is_kept[is_by_call]


def _init_registry(self: CollectorRegistry, *args: object, **kwargs: object) -> None:
    _client_init(self, *args, **kwargs)  # type: ignore[arg-type]
    set_scope(self, Scope(self, sys._getframe(1)))


def scope_of(registry_or_metric: object) -> Scope | None:
    """A metric has the scope of the private registry that it was made for."""
    scope = getattr(registry_or_metric, "_shmetrics_scope", None)
    return scope if isinstance(scope, Scope) else None


def set_scope(registry_or_metric: object, scope: Scope | None) -> None:
    registry_or_metric._shmetrics_scope = scope  # type: ignore[attr-defined]


def is_for_running_call(metric: object) -> bool:
    scope = scope_of(metric)
    return scope is not None and scope.is_for_running_call()


def shows_own(metric: object) -> bool:
    """Reports whether a metric that is being collected was made for one request or job."""
    scope = scope_of(metric)
    family = shared_family(metric)
    if scope is None or family is None:
        return False
    _first_shown[family.name] = min(_first_shown.get(family.name, scope.number), scope.number)
    return _first_shown[family.name] < scope.number or scope.ends_with_its_call()
