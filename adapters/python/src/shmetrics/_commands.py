"""The commands shmetrics-run and privileged."""

import argparse
import contextlib
import os
import signal
import stat
import sys
import tempfile
from typing import NoReturn

import _shmetrics_start

from . import _core, _run, _segment

_OPTIONS = {
    "segment": "the shared file, such as /dev/shm/shop",
    "size": "room for series, such as 64m",
    "owner": "the user of a new segment",
    "group": "the group of a new segment",
    "mode": "the permissions of a new segment, in octal",
    "clear-on-restart": "nothing, gauges (the default) or all",
}


def _variable(option: str) -> str:
    return "SHMETRICS_" + option.upper().replace("-", "_")


def _execute(command: list[str]) -> NoReturn:
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


def run() -> NoReturn:
    parser = argparse.ArgumentParser(
        prog="shmetrics-run",
        description="Runs a command so that its Python processes share prometheus_client's metrics.",
    )
    for option, meaning in _OPTIONS.items():
        variable = _variable(option)
        parser.add_argument(f"--{option}", dest=variable, metavar="VALUE", help=f"{meaning}; or ${variable}")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = vars(parser.parse_args())
    command = arguments.pop("command")
    if command[:1] == ["--"]:
        del command[0]
    os.environ.update({variable: value for variable, value in arguments.items() if value is not None})
    if not command or not os.environ.get("SHMETRICS_SEGMENT", "").strip():
        parser.error("give --segment PATH and then a command")

    _restore_search_path()
    started = _run.of_command(command)
    try:
        path = _check_segment(started)
    except _segment.InstallError as error:
        sys.exit(str(error))
    _run.export(path, started)
    _execute(command)


def _restore_search_path() -> None:
    """Undoes what another launcher's hook has done in this process. OpenTelemetry's takes itself out of the path."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(b"PYTHONPATH="):
                os.environb[b"PYTHONPATH"] = entry.removeprefix(b"PYTHONPATH=")


def _check_segment(started: _run.Run) -> str:
    """Opens the segment, so that a failure is one error here and not one in each worker. Returns its path."""
    path = os.path.abspath(os.path.expanduser(os.environ["SHMETRICS_SEGMENT"].strip()))
    if not _is_left_to_workers(path):
        _segment.attach("", "", *started)
        _core.close_segment(_segment.registry)
        return _segment.path
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".shmetrics-") as folder:
        _segment.attach(os.path.join(folder, os.path.basename(path)), "", *started)
        _core.close_segment(_segment.registry)
    return path


def _is_left_to_workers(path: str) -> bool:
    """Root does not create a file that its command can create after it has become another user, as uWSGI does."""
    folder = os.path.dirname(path)
    if not _shmetrics_start.is_root_without_named_user() or os.path.lexists(path) or not os.access(folder, os.W_OK):
        return False
    status = os.stat(folder)
    return status.st_uid != 0 or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) != 0


def privileged() -> NoReturn:
    _execute([os.path.join(os.path.dirname(__file__), "privileged"), *sys.argv[1:]])
