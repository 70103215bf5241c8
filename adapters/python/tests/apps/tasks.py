"""A Celery worker whose master serves the page. Run as a script, it sends it tasks."""

import os
import signal
import sys

from celery import Celery, signals
from prometheus_client import Counter, start_http_server

FOLDER = os.environ["QUEUE_FOLDER"]
app = Celery("tasks", broker="filesystem://")
app.conf.broker_transport_options = {
    "data_folder_in": FOLDER,
    "data_folder_out": FOLDER,
    "control_folder": f"{FOLDER}-control",
    "polling_interval": 0.05,
}
app.conf.worker_enable_remote_control = False
app.conf.worker_prefetch_multiplier = 0
TASKS = Counter("tasks", "")


@signals.worker_init.connect
def start(**_):
    TASKS.inc(1000)
    start_http_server(int(os.environ["PORT"]), "127.0.0.1")


@app.task(name="work")
def work(number):
    TASKS.inc()
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    for number in range(int(sys.argv[1])):
        work.delay(number)
