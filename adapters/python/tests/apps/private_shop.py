"""A WSGI application with a registry of its own, which lasts as long as its worker."""

import os

from prometheus_client import CollectorRegistry, Counter, generate_latest


def create_app():
    registry = CollectorRegistry()
    requests = Counter("requests", "", registry=registry)

    def serve(environ, start_response):
        if environ["PATH_INFO"] == "/metrics":
            body = generate_latest(registry)
        else:
            requests.inc()
            body = str(os.getpid()).encode()
        start_response("200 OK", [("Content-Length", str(len(body)))])
        return [body]

    return serve


app = create_app()
