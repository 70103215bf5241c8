"""Runs a seeded random program in many processes, and prints the page now and then: random_processes.py SEEDS.

It runs under multiprocess mode and under shmetrics. One process acts at a time, so both see the same order.
"""

import multiprocessing
import os
import random
import signal
import sys

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Summary, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.parser import text_string_to_metric_families

FORK = multiprocessing.get_context("fork")
LABELS = "abc"
AMOUNTS = [0, 1, 2, 0.25, 90, 2**30]  # their sums are exact, in any order
MOST_PROCESSES = 40  # fewer than a series of "all" keeps
STEPS = 600


def make_metrics(prefix):
    metrics = [kind(f"{prefix}_{kind.__name__}", "", ["x"]) for kind in (Counter, Histogram, Summary)]
    for mode in sorted(Gauge._MULTIPROC_MODES):
        metrics.append(Gauge(f"{prefix}_{mode}", "", ["x"], multiprocess_mode=mode))
        metrics.append(Gauge(f"{prefix}_{mode}_bare", "", multiprocess_mode=mode))
    return metrics


def is_most_recent(metric):
    return getattr(metric, "_multiprocess_mode", "").endswith("mostrecent")


def random_update(rng, metrics):
    index = rng.randrange(len(metrics))
    metric = metrics[index]
    amount = rng.choice(AMOUNTS)
    if isinstance(metric, Gauge):
        methods = ["set"] if is_most_recent(metric) else ["set", "inc", "dec"]
        amount *= rng.choice([1, -1])
    elif isinstance(metric, Counter):
        methods = ["inc"]
    else:
        methods = ["observe", "fill"]
    return index, rng.choice(LABELS), rng.choice(methods), amount


def update(metrics, index, label, method, amount):
    metric = metrics[index]
    child = metric.labels(label) if metric._labelnames else metric
    if method != "fill":
        getattr(child, method)(amount)
        return
    child._sum.inc(amount)
    (child._buckets[3] if isinstance(child, Histogram) else child._count).inc(2)


def use_inherited_gauges(metrics):
    """Multiprocess mode gives a forked child a zero in every gauge. shmetrics does once the child uses the gauge."""
    for metric in metrics:
        if isinstance(metric, Gauge) and not is_most_recent(metric):
            for child in list(metric._metrics.values()) if metric._labelnames else [metric]:
                child.inc(0)


def serve(metrics, commands):
    use_inherited_gauges(metrics)
    commands.send(None)
    while command := commands.recv():
        update(metrics, *command)
        commands.send(None)


class Worker:
    def __init__(self, metrics):
        self.commands, theirs = FORK.Pipe()
        self.process = FORK.Process(target=serve, args=(metrics, theirs), daemon=True)
        self.process.start()
        self.commands.recv()

    def update(self, command):
        self.commands.send(command)
        self.commands.recv()

    def end(self, *, by_kill):
        if by_kill:
            os.kill(self.process.pid, signal.SIGKILL)
        else:
            self.commands.send(None)
        self.process.join()
        mark_process_dead(self.process.pid)


def print_page(prefix, step, pids):
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    lines = []
    for metric in text_string_to_metric_families(generate_latest(registry).decode()):
        for sample in metric.samples if metric.name.startswith(prefix) else []:
            labels = {name: pids.index(int(value)) if name == "pid" else value for name, value in sample.labels.items()}
            lines.append(f"{step} {metric.type} {sample.name} {sorted(labels.items())} {sample.value + 0.0}")
    print(*sorted(lines), sep="\n", flush=True)


def run(seed):
    rng = random.Random(seed)
    metrics = make_metrics(f"s{seed}")
    pids = [os.getpid()]
    workers = []
    for step in range(1, STEPS + 1):
        choice = rng.random()
        if choice < 0.04 and len(pids) < MOST_PROCESSES:
            workers.append(Worker(metrics))
            pids.append(workers[-1].process.pid)
        elif 0.04 <= choice < 0.07 and workers:
            workers.pop(rng.randrange(len(workers))).end(by_kill=rng.random() < 0.5)
        elif choice < 0.15 or not workers:
            update(metrics, *random_update(rng, metrics))
        else:
            rng.choice(workers).update(random_update(rng, metrics))
        if step % 50 == 0:
            print_page(f"s{seed}_", step, pids)
    for worker in workers:
        worker.end(by_kill=True)


for seed in range(int(sys.argv[1])):
    # A process of its own, so that later seeds' workers inherit none of this one's gauges.
    process = FORK.Process(target=run, args=(seed,))
    process.start()
    process.join()
    assert process.exitcode == 0
