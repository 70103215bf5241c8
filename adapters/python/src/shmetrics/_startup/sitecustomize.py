"""Starts shmetrics in a Python that it is not installed for. shmetrics-run puts this folder first in PYTHONPATH."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _load(name: str, folders: list[str]) -> None:
    spec = PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


if "_shmetrics_start" not in sys.modules:
    _load("_shmetrics_start", [os.path.dirname(os.path.dirname(_FOLDER))])
sys.modules["_shmetrics_start"].start()

# This file hides any other of its name.
_load("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER])
