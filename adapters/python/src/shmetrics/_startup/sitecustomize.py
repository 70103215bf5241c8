"""Installs shmetrics when prometheus_client is imported. shmetrics-run puts this folder first in PYTHONPATH.

Every Python that the server starts runs this file, so it imports nothing until then.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, folders: list[str]) -> None:
    spec = PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _install() -> None:
    if "shmetrics" not in sys.modules:
        # The server may be in another virtual environment than shmetrics-run.
        _load("shmetrics", [os.path.dirname(os.path.dirname(_FOLDER))])
    sys.modules["shmetrics"].install()


class _ClientFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "prometheus_client":
            return None
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if not isinstance(finder, _ClientFinder))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return None
        loader = spec.loader
        execute = loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # a zip file's loader serves other modules too
                _install()

        loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


if "SHMETRICS_RUN" in os.environ:
    if "prometheus_client" in sys.modules:
        _install()
    else:
        sys.meta_path.insert(0, _ClientFinder())

if __name__ == "sitecustomize":
    # This file hides any other of its name.
    _load("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER])
