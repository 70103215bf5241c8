"""The commands shmetrics-run and privileged."""

import argparse
import os
import signal
import sys
from typing import NoReturn

from . import _core, _run, _segment

_OPTIONS = {
    "segment": "the shared file, such as /dev/shm/shop",
    "size": "room for series, such as 64m",
    "owner": "the user of a new segment, where root starts workers of another",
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

    # A segment that cannot be opened is an error here, not in each worker.
    run_id = _run.new_id()
    try:
        _segment.attach("", "", run_id)
    except _segment.InstallError as error:
        sys.exit(str(error))
    _core.close_segment(_segment.registry)
    _run.export(_segment.path, run_id)
    _execute(command)


def privileged() -> NoReturn:
    _execute([os.path.join(os.path.dirname(__file__), "privileged"), *sys.argv[1:]])
