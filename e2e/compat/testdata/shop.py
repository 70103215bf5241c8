"""A user's application, as the last release's manual allows. Change it only by an upgrade step of CHANGELOG.md."""

import os
import time

from prometheus_client import Counter, Enum, Histogram, make_wsgi_app

requests = Counter("requests", "Requests.", ["path"])
seconds = Histogram("seconds", "Durations.", ["path"])
# An Enum is stored as a gauge that outlives its worker, with every client.
door = Enum("door", "A state.", ["name"], states=["shut", "open"])
page = make_wsgi_app()


def app(environ, start_response):
    path = environ["PATH_INFO"]
    if path == "/metrics":
        return page(environ, start_response)
    start_response("200 OK", [])
    if path == "/draining":
        return drain(environ["QUERY_STRING"])
    if path == "/set":
        door.labels("front").state("open")
    else:
        requests.labels(path).inc()
        seconds.labels(path).observe(1)
    return [b"ok"]


def drain(done_path):
    """Keeps its worker alive and counting until a file exists, and then gives its count."""
    yield b" "
    counted = 0
    while not os.path.exists(done_path):
        requests.labels(f"/{counted % 50}").inc()
        counted += 1
        time.sleep(0.001)
    yield b"%d" % counted
