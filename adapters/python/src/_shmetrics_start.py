"""What shmetrics does as a Python starts. shmetrics.start, shmetrics.pth and sitecustomize.py each call start.

Any Python may run this file, so it is outside the package, and loads that only once prometheus_client is imported.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType

_SITE_FOLDER = os.path.dirname(os.path.abspath(__file__))
_SITECUSTOMIZE_FOLDER = os.path.join(_SITE_FOLDER, "shmetrics", "_startup")
_SEGMENT_MAGIC = b"SHMETRIC"

_has_started = False
_hands_over = False


def start() -> None:
    global _has_started
    if _has_started or not os.environ.get("SHMETRICS_SEGMENT", "").strip():
        return
    _has_started = True
    if "SHMETRICS_RUN" in os.environ:
        hand_over_at_setuid()
        _stay_first_at_exec()
    after_import("prometheus_client", _install)


def has_multiprocess_folder() -> bool:
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ or "prometheus_multiproc_dir" in os.environ


def _install(client: ModuleType) -> None:
    if "SHMETRICS_RUN" not in os.environ and not has_multiprocess_folder():
        return
    try:
        if "t" in sys.abiflags:
            raise ImportError("shmetrics needs a Python with the GIL")
        if "shmetrics" not in sys.modules:
            _load_package()
        sys.modules["shmetrics"].install()
    except Exception as error:  # this Python has not asked for shmetrics, and must work without it
        import logging

        logging.getLogger("shmetrics").error("This process's metrics are not shared: %s", error)


def _load_package() -> None:
    """Takes the package that lies beside this file, which may be in another virtual environment."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    spec = PathFinder.find_spec("shmetrics", [_SITE_FOLDER])
    if spec is None or spec.loader is None:
        raise ImportError(f"there is no package shmetrics in {_SITE_FOLDER}")
    sys.modules["shmetrics"] = module_from_spec(spec)
    try:
        spec.loader.exec_module(sys.modules["shmetrics"])
    except BaseException:
        del sys.modules["shmetrics"]
        raise


class _ImportWatcher:
    def __init__(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._callback = callback
        self._is_searching = False

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True  # another such finder may ask all the others too
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_call(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # a zip file's loader serves other modules too
                self._callback(module)

        spec.loader.exec_module = execute_and_call  # type: ignore[method-assign]
        return spec


def after_import(name: str, callback: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, callback))  # type: ignore[arg-type]


def lead_search_path() -> None:
    """Makes the next Python run our sitecustomize, which then runs any other."""
    others = [
        folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder != _SITECUSTOMIZE_FOLDER
    ]
    os.environ["PYTHONPATH"] = os.pathsep.join([_SITECUSTOMIZE_FOLDER, *(others if others != [""] else [])])


def _stay_first_at_exec() -> None:
    """A launcher such as opentelemetry-instrument puts a sitecustomize of its own first, which would hide ours."""
    execv = os.execv

    def execv_with_our_path(*args: object) -> None:
        if _SITECUSTOMIZE_FOLDER in os.environ.get("PYTHONPATH", "").split(os.pathsep):
            lead_search_path()
        execv(*args)  # type: ignore[arg-type]

    os.execv = execv_with_our_path  # type: ignore[assignment]


def is_root_without_named_user() -> bool:
    names = ("SHMETRICS_OWNER", "SHMETRICS_GROUP")
    return os.geteuid() == 0 and not any(os.environ.get(name, "").strip() for name in names)


def hand_over_at_setuid() -> None:
    """Gives root's segment to the first user that a worker becomes."""
    global _hands_over
    if _hands_over or not is_root_without_named_user():
        return
    _hands_over = True
    setuid = os.setuid

    def hand_over_and_setuid(uid: int) -> None:
        if not _is_starting_another_program():
            _hand_over(os.environ.get("SHMETRICS_SEGMENT", ""), uid)
        setuid(uid)

    os.setuid = hand_over_and_setuid


def _is_starting_another_program() -> bool:
    """Reports whether this is a preexec_fn, whose user is no worker."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") != "subprocess":
        frame = frame.f_back
    return frame is not None


def _hand_over(path: str, uid: int) -> None:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid == 0 and status.st_nlink == 1 and file.read(len(_SEGMENT_MAGIC)) == _SEGMENT_MAGIC:
                os.fchown(file.fileno(), uid, -1)
    except OSError:
        pass  # the worker creates the file, or logs why it cannot open it
