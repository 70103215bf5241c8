"""Prints the program and the run that install gives two children in turn, and then their master."""

import multiprocessing
import os
import sys


def show(segment):
    import shmetrics

    shmetrics.install(segment)
    print(os.environ["SHMETRICS_PROGRAM"], os.environ["SHMETRICS_RUN"], flush=True)


if __name__ == "__main__":
    for _ in range(2):
        child = multiprocessing.get_context(sys.argv[2]).Process(target=show, args=(sys.argv[1],))
        child.start()
        child.join()
    show(sys.argv[1])
