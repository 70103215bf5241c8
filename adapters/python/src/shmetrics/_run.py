"""What makes processes one run of a server: an id, and an environment that they inherit."""

import os
import sys
import zlib
from typing import NamedTuple

_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
_FORKED_WITHOUT_EXEC = 0x40  # the kernel's PF_FORKNOEXEC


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


def _master() -> _Process:
    """Returns the process that this one was forked or spawned from, or else this one."""
    spawner = sys.modules["multiprocessing"].parent_process() if "multiprocessing" in sys.modules else None
    process = _process(spawner.pid if spawner else os.getpid())
    while process.flags & _FORKED_WITHOUT_EXEC and process.parent > 0:
        parent = _process(process.parent)
        if parent.session != process.session:
            break  # a daemon, which another process has adopted
        process = parent
    return process


def new_id() -> int:
    return int.from_bytes(os.urandom(8), "big") | 1


def current_id(path: str) -> int:
    """Returns an id that all of a master's workers share, so that replacing its only worker is no restart."""
    inherited = os.environ.get("SHMETRICS_RUN", "")
    if inherited.isdecimal() and path in ("", os.environ.get("SHMETRICS_SEGMENT")):
        return int(inherited)
    try:
        master = _master()
        with open("/proc/sys/kernel/random/boot_id", "rb") as file:
            boot = file.read()
    except OSError:
        return new_id()  # /proc hides a master of another user
    return master.pid << 32 | zlib.crc32(b"%d" % master.start_time + boot)


def export(path: str, run: int) -> None:
    """Makes each Python that this process starts share the segment, once it imports prometheus_client."""
    os.environ["SHMETRICS_SEGMENT"] = path
    os.environ["SHMETRICS_RUN"] = str(run)
    search_path = os.environ.get("PYTHONPATH", "")
    if _STARTUP_FOLDER not in search_path.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP_FOLDER, search_path]))
