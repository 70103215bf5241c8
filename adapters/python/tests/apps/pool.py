"""Counts in a multiprocessing pool. Only the main process calls install."""

import multiprocessing
import sys

if __name__ == "__main__":
    import shmetrics

    shmetrics.install(sys.argv[1])

from prometheus_client import Counter, generate_latest

JOBS = Counter("jobs", "")


def work(_):
    JOBS.inc()


if __name__ == "__main__":
    JOBS.inc(5)
    with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
        pool.map(work, range(100), chunksize=1)
    print(generate_latest().decode(), end="")
