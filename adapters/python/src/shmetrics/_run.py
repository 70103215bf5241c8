"""The names of this program and of its run, by which the library tells a restart.

The library's own names come from command lines. It would not know a spawned child, or a worker with a new title.
"""

import os
import sys
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import _shmetrics_start

_FORKED_WITHOUT_EXEC = 0x40  # the kernel's PF_FORKNOEXEC


class Run(NamedTuple):
    program: str  # empty leaves it to the library
    id: int


class _Process(NamedTuple):
    pid: int
    parent: int
    session: int
    flags: int
    start_time: int


def _process(pid: int) -> _Process:
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return _Process(
        pid, parent=int(fields[1]), session=int(fields[3]), flags=int(fields[6]), start_time=int(fields[19])
    )


def _master_of(pid: int) -> _Process:
    """Returns the process that this one was forked from, or else this one."""
    process = _process(pid)
    while process.flags & _FORKED_WITHOUT_EXEC and process.parent > 0:
        parent = _process(process.parent)
        if parent.session != process.session:
            break  # a daemon, which another process has adopted
        process = parent
    return process


def _program_name(command: Sequence[str]) -> str:
    """The name is short, since it goes into the environment."""
    if not command:
        return ""  # an embedded Python
    arguments = os.fsencode("\0".join(command[1:]))
    return f"{os.path.basename(command[0])} {zlib.crc32(arguments):08x}"


def _new_id() -> int:
    return int.from_bytes(os.urandom(8), "big") | 1


def _named_program() -> str:
    """Returns what the user has named this program. Within a run, the variable names that run's program."""
    return "" if "SHMETRICS_RUN" in os.environ else os.environ.get("SHMETRICS_PROGRAM", "").strip()


def of_command(command: Sequence[str]) -> Run:
    return Run(_named_program() or _program_name(command), _new_id())


def current(path: str) -> Run:
    """Returns names that all of a master's workers share, so that replacing its only worker is no restart."""
    inherited = os.environ.get("SHMETRICS_RUN", "")
    if inherited.isdecimal() and path in ("", os.environ.get("SHMETRICS_SEGMENT")):
        return Run(os.environ.get("SHMETRICS_PROGRAM", ""), int(inherited))
    spawner = sys.modules["multiprocessing"].parent_process() if "multiprocessing" in sys.modules else None
    command = sys.orig_argv
    try:
        master = _master_of(spawner.pid if spawner else os.getpid())
        if spawner and any("from multiprocessing." in word for word in command):  # a new Python, and no fork
            with open(f"/proc/{master.pid}/cmdline", "rb") as file:
                command = os.fsdecode(file.read()).split("\0")[:-1]
    except OSError:
        return of_command(command)  # /proc hides a master of another user
    return of_command(command)._replace(id=master.pid << 40 | master.start_time % 2**40)


def export(path: str, run: Run) -> None:
    """Makes each Python that this process starts share the segment, once it imports prometheus_client."""
    os.environ["SHMETRICS_SEGMENT"] = path
    os.environ["SHMETRICS_PROGRAM"] = run.program
    os.environ["SHMETRICS_RUN"] = str(run.id)
    _shmetrics_start.lead_search_path()
