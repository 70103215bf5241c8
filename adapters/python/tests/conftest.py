"""Installs the built wheel as a user would, and attaches this process to a segment of its own."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

numbers = itertools.count()


def pytest_configure(config):
    folder = Path(tempfile.mkdtemp(prefix="shmetrics-"))
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    folder.chmod(0o755)  # for workers of another user
    wheels = Path(os.environ.get("SHMETRICS_WHEELS", Path(__file__).parents[3] / "build/python"))
    wheel = next(wheels.glob("*.whl"), None)
    if wheel is None:
        raise pytest.UsageError("there is no wheel: run make python")
    site = folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--disable-pip-version-check"]
    subprocess.run([*pip, "--root-user-action=ignore", "--target", site, wheel], check=True)
    apps = shutil.copytree(Path(__file__).parent / "apps", folder / "apps")
    sys.path.insert(0, str(site))

    import support

    support.ENVIRONMENT.update(
        {name: value for name, value in os.environ.items() if not name.startswith(("SHMETRICS_", "PROMETHEUS_"))},
        PYTHONPATH=f"{site}:{apps}",
        PATH=f"{site / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
    )

    import shmetrics

    shmetrics.install(folder / "segment")


@pytest.fixture
def name():
    """A metric's name that no other test has."""
    return f"m{next(numbers)}"


@pytest.fixture
def registry():
    from prometheus_client import CollectorRegistry

    return CollectorRegistry()


@pytest.fixture
def folder():
    """Unlike tmp_path, it is open to every user."""
    path = Path(tempfile.mkdtemp(prefix="shmetrics-"))
    path.chmod(0o1777)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def segment(folder):
    return str(folder / "segment")


@pytest.fixture(autouse=True)
def log_every_refusal():
    from shmetrics import _segment

    _segment._last_logged.clear()
