"""install, and what it checks before it changes the client."""

import gc
import os
import re
import sys

from . import _run, _segment
from ._segment import InstallError

_OLDEST_CLIENT = (0, 16)
_FIRST_UNKNOWN_CLIENT = (1, 0)
# What we replace or call. A client that lacks one is not supported, whatever its version.
_CLIENT_PARTS = {
    "metrics": "MetricWrapperBase._samples MetricWrapperBase._multi_samples MetricWrapperBase._get_metric "
    "Counter._metric_init Gauge._child_samples Histogram._metric_init Summary._metric_init _validate_exemplar",
    "exposition": "_bake_output choose_encoder gzip_accepted",
    "registry": "RestrictedRegistry CollectorRegistry._target_info_metric",
    "metrics_core": "Metric._restricted_metric",
}

_patched = False


def install(path: str | os.PathLike[str] | None = None, *, owner: str | int | None = None) -> None:
    """Makes prometheus_client count into the segment at path, here and in every process that this one starts.

    Call it before the first metric is made. path defaults to $SHMETRICS_SEGMENT.
    owner, or $SHMETRICS_OWNER, is the user of a new segment, where root starts
    workers of another user. Raises InstallError if metrics cannot be shared.
    """
    global _patched
    wanted = os.path.abspath(path) if path else ""
    if not wanted and not os.environ.get("SHMETRICS_SEGMENT", "").strip():
        raise InstallError("shmetrics.install needs a segment's path, as its argument or in SHMETRICS_SEGMENT")
    _require_supported_client()  # under shmetrics-run, importing the client installs
    if _patched and (not wanted or os.path.realpath(wanted) == os.path.realpath(_segment.path)):
        return
    _require_no_metrics()

    run = _run.current_id(wanted)
    _segment.attach(wanted, "" if owner is None else str(owner).strip(), run)
    _run.export(_segment.path, run)
    if not _patched:
        _patch_client()
        _check_access_at_setuid()
        _patched = True


def _patch_client() -> None:
    from . import _children, _collect, _exposition, _numbers, _states

    for module in (_children, _numbers, _states, _collect, _exposition):
        module.patch()


def _require_supported_client() -> None:
    try:
        import prometheus_client
    except ImportError as error:
        raise InstallError(f"shmetrics needs prometheus_client: {error}") from error
    supported = "shmetrics supports prometheus_client from 0.16 and before 1.0"
    versions = _versions_beside(prometheus_client.__path__[0])
    if versions and not any(_OLDEST_CLIENT <= version < _FIRST_UNKNOWN_CLIENT for version in versions):
        major, minor = versions[0]
        raise InstallError(f"{supported}, not {major}.{minor}")
    for module, parts in _CLIENT_PARTS.items():
        for part in parts.split():
            found: object = sys.modules.get(f"prometheus_client.{module}")
            for name in part.split("."):
                found = getattr(found, name, None)
            if found is None:
                raise InstallError(f"{supported}, and this one has no {module}.{part}")


def _versions_beside(package_folder: str) -> list[tuple[int, int]]:
    """Reads the installer's folder names, since importlib.metadata would add megabytes to each worker."""
    parent = os.path.dirname(package_folder)
    names = os.listdir(parent) if os.path.isdir(parent) else []
    matches = (re.match(r"prometheus_client-(\d+)\.(\d+).*-info$", name) for name in names)
    return [(int(match[1]), int(match[2])) for match in matches if match]


def _require_no_metrics() -> None:
    from prometheus_client.metrics import MetricWrapperBase

    # isinstance would wake lazy proxies, such as Django's settings.
    classes = set[type]()
    pending: list[type] = [MetricWrapperBase]
    while pending:
        classes.add(pending[-1])
        pending.extend(pending.pop().__subclasses__())
    names = sorted({getattr(found, "_name", "") for found in gc.get_objects() if type(found) in classes} - {""})
    if not names:
        return
    listed = ", ".join(names[:5])
    if _patched:
        raise InstallError(f"shmetrics.install names another segment than {_segment.path}, which has {listed}")
    raise InstallError(
        f"shmetrics.install comes too late: {listed} would count in this process alone. "
        "Call it before the imports that make metrics, or use shmetrics-run"
    )


def _check_access_at_setuid() -> None:
    """Makes a worker fail as it starts, if it becomes a user who cannot open the segment."""
    if os.geteuid() != 0:
        return
    setuid = os.setuid

    def checked_setuid(uid: int, /) -> None:
        setuid(uid)
        try:
            os.close(os.open(_segment.path, os.O_RDWR | os.O_CLOEXEC))
        except PermissionError:
            raise _segment.cannot_open(f"open segment {_segment.path}: permission denied to user {uid}") from None
        except FileNotFoundError:
            pass  # the worker creates it again

    os.setuid = checked_setuid
