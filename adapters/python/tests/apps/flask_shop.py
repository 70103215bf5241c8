import os

from flask import Flask
from prometheus_flask_exporter import PrometheusMetrics
from prometheus_flask_exporter.multiprocess import GunicornInternalPrometheusMetrics

app = Flask(__name__)
is_multiprocess = "PROMETHEUS_MULTIPROC_DIR" in os.environ or "METRICS_PORT" in os.environ
exporter = GunicornInternalPrometheusMetrics if is_multiprocess else PrometheusMetrics
exporter(app)


@app.route("/buy")
def buy():
    return str(os.getpid())
