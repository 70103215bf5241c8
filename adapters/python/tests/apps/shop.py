"""A WSGI and an ASGI application that know nothing of shmetrics. A response is its worker's pid."""

import os

from prometheus_client import Counter, Gauge, Histogram, Info, make_asgi_app, make_wsgi_app

IMPORTS = Counter("imports", "")
REQUESTS = Counter("requests", "", ["path"])
SECONDS = Histogram("seconds", "")
LAST = Gauge("last_request", "", multiprocess_mode="liveall")
HAS_SERVED = Gauge("has_served", "")
Info("build", "").info({"version": "1"})
IMPORTS.inc()


@SECONDS.time()
def serve(path):
    REQUESTS.labels(path).inc()
    LAST.set(1)
    HAS_SERVED.set(1)
    return str(os.getpid()).encode()


def app(environ, start_response):
    if environ["PATH_INFO"] == "/metrics":
        return make_wsgi_app()(environ, start_response)
    body = serve(environ["PATH_INFO"])
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


async def asgi(scope, receive, send):
    if scope["path"] == "/metrics":
        await make_asgi_app()(scope, receive, send)
        return
    body = serve(scope["path"])
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
