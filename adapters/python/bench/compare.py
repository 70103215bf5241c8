"""Times shmetrics against prometheus_client's multiprocess mode, by turns, and prints a table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

Times = dict[str, float]


def measure(side: str, work: str, rounds: int) -> Times:
    """Runs one piece of work in a new process, with new files."""
    with tempfile.TemporaryDirectory(dir="/dev/shm", ignore_cleanup_errors=True) as folder:
        variable = {"shmetrics": "SHMETRICS_SEGMENT", "multiprocess": "PROMETHEUS_MULTIPROC_DIR"}[side]
        path = f"{folder}/segment" if side == "shmetrics" else folder
        command = [sys.executable, str(Path(__file__).with_name("work.py")), work, str(rounds)]
        times: Times = json.loads(subprocess.check_output(command, env=os.environ | {variable: path}))
        return times


def spell(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1e9:,.0f} ns"
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 0}f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3, help="processes for each side and work")
    parser.add_argument("--rounds", type=int, default=3, help="scrapes in each")
    parser.add_argument("--work", nargs="+", default=["updates", "families", "scrapes", "recycling"])
    options = parser.parse_args()
    print("| Work | Multiprocess mode | shmetrics | Ratio |\n|---|---|---|---|")
    for work in options.work:
        theirs: list[Times] = []
        ours: list[Times] = []
        for _ in range(options.turns):
            theirs.append(measure("multiprocess", work, options.rounds))
            ours.append(measure("shmetrics", work, options.rounds))
        for row in ours[0]:
            their_time = statistics.median(times[row] for times in theirs)
            our_time = statistics.median(times[row] for times in ours)
            print(f"| {row} | {spell(their_time)} | {spell(our_time)} | {their_time / our_time:.1f}× |", flush=True)  # noqa: RUF001


if __name__ == "__main__":
    main()
