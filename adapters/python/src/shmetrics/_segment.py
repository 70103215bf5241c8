"""This process's attachment to the segment, and its log."""

import os
import time
from collections.abc import Iterable

from . import _core, _page

_CLEAR_GAUGES = 2
INFO, WARNING, ERROR = 20, 30, 40  # logging's, which is imported only to log
_LIBRARY_LEVELS = {1: INFO, 2: WARNING, 3: ERROR}
_SECONDS_BETWEEN_REPEATS = 10

registry = 0
path = ""
_last_logged: dict[str, float] = {}


class InstallError(RuntimeError):
    """Metrics cannot be shared. Going on would give a partial page."""


def attach(wanted_path: str, owner: str, program: str, run: int) -> None:
    global registry, path
    # Zero leaves it to the variable.
    clear = 0 if os.environ.get("SHMETRICS_CLEAR_ON_RESTART", "").strip() else _CLEAR_GAUGES
    try:
        opened, opened_path = _core.open_segment(
            os.fsencode(wanted_path), os.fsencode(owner), os.fsencode(program), run, clear
        )
    except OSError as error:
        raise InstallError(f"shmetrics cannot start: {error}") from None
    if registry not in (0, opened):
        _core.close_segment(registry)
    registry = opened
    path = os.fsdecode(opened_path)
    forward_log()


def page(names: Iterable[str] | None, *, openmetrics: bool, gzip: bool = False) -> bytes:
    """Returns the families with these names, or all for None. With gzip, names must not be empty."""
    wanted = () if names is None else encode(names)
    if names is not None and not wanted:
        return _page.END if openmetrics else b""
    try:
        return _core.page(registry, openmetrics, gzip, wanted)
    finally:
        forward_log()


def encode(texts: Iterable[str]) -> tuple[bytes, ...]:
    """The library turns a lone surrogate into U+FFFD."""
    return tuple([text.encode("utf-8", "surrogatepass") for text in texts])


def log(level: int, message: str) -> None:
    import logging

    logging.getLogger("shmetrics").log(level, "%s", message)


def may_log(reason: str) -> bool:
    """Limits how often one reason is logged."""
    now = time.monotonic()
    if reason in _last_logged and now - _last_logged[reason] < _SECONDS_BETWEEN_REPEATS:
        return False
    _last_logged[reason] = now
    return True


def forward_log() -> None:
    while entry := _core.take_log(registry):
        level, line = entry
        log(_LIBRARY_LEVELS[level], line.decode(errors="replace"))
