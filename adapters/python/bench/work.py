"""One side's times, as JSON: work.py WORK ROUNDS. The environment says which side."""

import contextlib
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, make_wsgi_app
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

import shmetrics

SEGMENT = os.environ.get("SHMETRICS_SEGMENT", "")
ROUNDS = int(sys.argv[2])
SERIES = 100_000
WORKERS = 4
PROMETHEUS_HEADERS = {"HTTP_ACCEPT": "application/openmetrics-text;version=1.0.0", "HTTP_ACCEPT_ENCODING": "gzip"}


def updates() -> dict[str, float]:
    """In processor time, with the loop's own cost left in."""
    counter = Counter("requests", "", ["method", "path", "status"])
    names = {"counter": counter, "child": counter.labels("GET", "/", "200"), "histogram": Histogram("seconds", "")}
    statements = {
        "`inc`": "child.inc()",
        "`labels(a, b, c).inc()`": "counter.labels('GET', '/', '200').inc()",
        "The same, by keyword and with an int": "counter.labels(method='GET', path='/', status=200).inc()",
        "`observe`": "histogram.observe(0.3)",
    }
    calls = 500_000 if SEGMENT else 20_000
    return {
        row: statistics.median(timeit.repeat(code, timer=time.process_time, number=calls, globals=names)) / calls
        for row, code in statements.items()
    }


def families() -> dict[str, float]:
    """In processor time."""
    times = {}
    for count in (1000, 10_000):
        began = time.process_time()
        for i in range(count):
            Counter(f"family_{i}_of_{count}", "", ["path", "status"]).labels("/", "200").inc()
        times[f"Declare and write each of {count:,} counters"] = (time.process_time() - began) / count
    return times


def in_worker(work: Callable[[], None]) -> None:
    pid = os.fork()
    if pid == 0:
        work()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    mark_process_dead(pid)


def own_route(headers: dict[str, str]) -> bytes:
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/metrics", **headers}
    return b"".join(make_wsgi_app(registry)(request, lambda status, sent: None))


def elapsed(scrape: Callable[[], object], rounds: int = ROUNDS) -> float:
    """In real time, since the helper does much of the work."""
    return statistics.median(
        timeit.repeat(scrape, setup="gc.enable()", number=1, repeat=rounds * (10 if SEGMENT else 1))
    )


@contextlib.contextmanager
def privileged() -> Iterator[Callable[[], bytes]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def scrape() -> bytes:
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read()

    program = os.path.join(os.path.dirname(shmetrics.__file__), "privileged")
    flags = ["--segment", SEGMENT, "--web.listen-address", address, "--log.level", "warn"]
    with subprocess.Popen([program, *flags]) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(ConnectionRefusedError):
                    assert scrape().count(b"\nrequests_total{") == SERIES
                    break
                time.sleep(0.05)
            yield scrape
        finally:
            process.terminate()


def scrapes() -> dict[str, float]:
    counter = Counter("requests", "", ["method", "path", "status"])

    def count_all() -> None:
        for i in range(SERIES):
            counter.labels("GET", f"/items/{i // 10}", 200 + i % 10).inc()

    for _ in range(WORKERS):
        in_worker(count_all)
    assert own_route({}).count(b"\nrequests_total{") == SERIES
    text = elapsed(lambda: own_route({}))
    times = {
        "Scrape of 100,000 series from 4 workers, by the application's route": text,
        "The same, as OpenMetrics with gzip": elapsed(lambda: own_route(PROMETHEUS_HEADERS)),
    }
    if not SEGMENT:
        return times | {"The first, from `privileged`": text}
    with privileged() as scrape:
        return times | {"The first, from `privileged`": elapsed(scrape)}


def recycling() -> dict[str, float]:
    counter = Counter("requests", "", ["path"])
    histogram = Histogram("seconds", "")
    gauge = Gauge("busy", "", multiprocess_mode="liveall")

    def serve() -> None:
        for path in range(100):
            counter.labels(path).inc()
        histogram.observe(1)
        gauge.set(1)

    serve()
    own_route({})
    before = elapsed(lambda: own_route({}), 30 * ROUNDS)
    for _ in range(1000):
        in_worker(serve)
    time.sleep(5 if SEGMENT else 0)  # for one sweep
    after = elapsed(lambda: own_route({}), 30 * ROUNDS if SEGMENT else ROUNDS)
    return {"Scrape of 120 series": before, "The same, after 1,000 recycled workers": after}


if __name__ == "__main__":
    if SEGMENT:
        shmetrics.install()
    works = {"updates": updates, "families": families, "scrapes": scrapes, "recycling": recycling}
    print(json.dumps(works[sys.argv[1]]()))
