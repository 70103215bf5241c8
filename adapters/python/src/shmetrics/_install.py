"""install, and what it checks before it changes the client."""

import gc
import os
import re
import sys
from types import ModuleType

import _shmetrics_start

from . import _run, _segment
from ._segment import InstallError

_OLDEST_CLIENT = (0, 16)
_FIRST_UNKNOWN_CLIENT = (1, 0)
# What we replace or call. A client that lacks one is not supported, whatever its version.
_CLIENT_PARTS = {
    "metrics": "MetricWrapperBase._samples MetricWrapperBase._multi_samples MetricWrapperBase._get_metric "
    "Counter._metric_init Gauge._child_samples Histogram._metric_init Summary._metric_init _validate_exemplar",
    "exposition": "_bake_output _use_gateway choose_encoder gzip_accepted",
    "registry": "RestrictedRegistry CollectorRegistry._target_info_metric",
    "metrics_core": "Metric._restricted_metric",
}

_patched = False


def install(path: str | os.PathLike[str] | None = None, *, owner: str | int | None = None) -> None:
    """Makes prometheus_client count into the segment at path, here and in every process that this one starts.

    Call it before the first metric is made. path defaults to $SHMETRICS_SEGMENT.
    owner, or $SHMETRICS_OWNER, is the user of a new segment.
    Raises InstallError if metrics cannot be shared.
    """
    global _patched
    wanted = os.path.abspath(path) if path else ""
    if not wanted and not os.environ.get("SHMETRICS_SEGMENT", "").strip():
        raise InstallError("shmetrics.install needs a segment's path, as its argument or in SHMETRICS_SEGMENT")
    _require_supported_client()  # under shmetrics-run, importing the client installs
    if _patched and (not wanted or os.path.realpath(wanted) == os.path.realpath(_segment.path)):
        return
    _require_no_metrics()

    run = _run.current(wanted)
    _segment.attach(wanted, "" if owner is None else str(owner).strip(), *run)
    _run.export(_segment.path, run)
    if not _patched:
        _patch_client()
        _shmetrics_start.hand_over_at_setuid()
        _shmetrics_start.after_import("prometheus_flask_exporter.multiprocess", _need_no_folder)
        _patched = True


def _patch_client() -> None:
    from . import _children, _collect, _exposition, _numbers, _process, _registries, _scope, _states

    for module in (_scope, _registries, _children, _numbers, _states, _process, _collect, _exposition):
        module.patch()


def _need_no_folder(flask_exporter: ModuleType) -> None:
    """Its multiprocess classes refuse to start without PROMETHEUS_MULTIPROC_DIR."""
    vars(flask_exporter)["_check_multiproc_env_var"] = lambda: None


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
