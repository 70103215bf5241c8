"""The same random calls, to the plain client and to ours, give the same exceptions and pages."""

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
