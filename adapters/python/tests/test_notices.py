"""The wheel holds a Go program, and so must carry its dependencies' licences."""

from pathlib import Path

import pytest

import shmetrics


@pytest.mark.parametrize("dependency", ["The Go runtime and standard library", "github.com/prometheus/common"])
def test_the_wheel_has_the_notice_of(dependency):
    notices = (Path(shmetrics.__file__).parent / "THIRD-PARTY-NOTICES").read_text(encoding="utf-8")

    assert f"==== {dependency}" in notices
