"""The same random calls, to the client and to ours, give the same exceptions and pages."""

import re
import sys

from support import STRESS, output, run

SEEDS = "300" if STRESS else "4"


def test_random_calls(segment):
    command = (sys.executable, "-m", "random_calls", SEEDS)
    plain = output(run(*command)).splitlines()
    ours = output(run("shmetrics-run", "--segment", segment, *command)).splitlines()
    assert sum(line.endswith("Error") for line in plain) > 100
    for plain_line, our_line in zip(plain, ours, strict=True):
        assert our_line == plain_line


def test_random_processes(segment, folder):
    command = (sys.executable, "-m", "random_processes", "30" if STRESS else "3")
    theirs = output(run(*command, PROMETHEUS_MULTIPROC_DIR=str(folder))).splitlines()
    ours = output(run("shmetrics-run", "--segment", segment, *command)).splitlines()
    assert len(theirs) > 5000
    assert sorted(set(theirs) - set(ours)) == []
    # A livesum whose processes have all gone is 0, where multiprocess mode has no series.
    assert [line for line in sorted(set(ours) - set(theirs)) if not re.search(r"_livesum .* 0\.0$", line)] == []
