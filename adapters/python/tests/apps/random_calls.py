"""Makes seeded random calls, and prints each outcome and, now and then, the page."""

import random
import sys
from decimal import Decimal
from fractions import Fraction

from prometheus_client import CollectorRegistry, Counter, Enum, Gauge, Histogram, Info, Summary, generate_latest
from prometheus_client.parser import text_string_to_metric_families

VALUES = ["a", "", 1, 1.0, True, None, 'q"\\', "new\nline", "é", b"b", ("t",)]
# Their sums are exact, in any order.
AMOUNTS = [0, 1, 2, 0.25, 1e6, 2**40, True, -1, -0.5, Fraction(1, 2), Decimal(1), "3", None, 10**400]
EXEMPLARS = [None, {}, {"trace": "x"}, {"__reserved": "x"}, {"long": "x" * 200}, {"number": 1}]
BUCKETS = [Histogram.DEFAULT_BUCKETS, [0.1 * 3, 1, 1e6], [0, "2"]]


def make_metrics(rng, prefix, registry):
    for labels in ([], ["x"], ["y", "x"]):
        name = f"{prefix}_{len(labels)}"
        common = {"documentation": 'Help "\\\n.', "labelnames": labels, "registry": registry}
        yield Counter(f"{name}_c_total", namespace="n", **common)
        yield Gauge(f"{name}_g", unit="bytes", multiprocess_mode=rng.choice(["all", "livesum", "max", "min"]), **common)
        yield Histogram(f"{name}_h", buckets=rng.choice(BUCKETS), **common)
        yield Summary(f"{name}_s", **common)
        yield Enum(f"{name}_e", states=["on", "off"], **common)
        yield Info(f"{name}_i", **common)


def child_of(rng, metric):
    if not metric._labelnames or rng.random() < 0.05:
        return metric
    names = [*metric._labelnames, *(["z"] if rng.random() < 0.05 else [])]
    if rng.random() < 0.5:
        return metric.labels(*(rng.choice(VALUES) for _ in names))
    rng.shuffle(names)
    return metric.labels(**{name: rng.choice(VALUES) for name in names})


def update(rng, child):
    amount = rng.choice(AMOUNTS)
    exemplar = rng.choice(EXEMPLARS)
    if isinstance(child, Counter):
        calls = [child.inc, lambda: child.inc(amount), lambda: child.inc(amount=amount, exemplar=exemplar)]
        # The client resets to an int, whose arithmetic accepts more than a float's.
        calls += [lambda: (child.reset(), child.inc(0.0))] if rng.random() < 0.2 else []
    elif isinstance(child, Gauge):
        calls = [child.inc, child.dec, child.set, lambda: child.inc(amount), lambda: child.dec(amount)]
        calls += [lambda: child.set(amount)]
        calls += [lambda: child.set_function(lambda: 7)] if rng.random() < 0.2 else []
    elif isinstance(child, Histogram):
        calls = [child.observe, lambda: child.observe(amount), lambda: child.observe(amount, exemplar)]
    elif isinstance(child, Summary):
        # Given what is no number, the client counts an observation and then raises.
        number = rng.choice(AMOUNTS[:10])
        calls = [lambda: child.observe(number), lambda: child.observe(amount=number)]
    elif isinstance(child, Enum):
        calls = [lambda: child.state(rng.choice(["on", "off", "broken"]))]
    else:
        calls = [lambda: child.info({key: rng.choice("12") for key in rng.sample("klm", rng.randint(1, 2))})]
    rng.choice(calls)()


def call(rng, metric):
    choice = rng.random()
    if choice < 0.01:
        metric.clear()
    elif choice < 0.02:
        metric.remove_by_labels({"x": rng.choice(VALUES)})
    elif choice < 0.15:
        metric.remove(*(rng.choice(VALUES) for _ in metric._labelnames))
    else:
        update(rng, child_of(rng, metric))


def print_samples(metrics):
    """Leaves out the differences that the manual states."""
    lines = []
    for metric in metrics:
        for sample in metric.samples:
            labels = sorted((name, value) for name, value in sample.labels.items() if name != "pid" and value)
            is_unset_info = sample.name.endswith("_info") and sample.labels.keys().isdisjoint("klm")
            if not sample.name.endswith("_created") and not is_unset_info:
                lines.append(repr((sample.name, labels, float(sample.value), metric.type, metric.documentation)))
    print(*sorted(lines), sep="\n")


def main():
    for seed in range(int(sys.argv[1])):
        rng = random.Random(seed)
        registry = CollectorRegistry()
        # Metrics that are made for this call's registry show their own values. The others show the segment's.
        shows_own = seed % 4 == 3
        metrics = list(make_metrics(rng, f"s{seed}", registry if shows_own else None))
        for metric in [] if shows_own else metrics:
            registry.register(metric)
        for step in range(1, 1001):
            metric = rng.choice(metrics)
            try:
                call(rng, metric)
            except Exception as error:
                print(seed, step, metric, type(error).__name__)
            if step % 250 == 0:
                print_samples(text_string_to_metric_families(generate_latest(registry).decode()))
                print_samples(registry.collect())
                print_samples(metric.collect())


main()
