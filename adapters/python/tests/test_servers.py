"""Real servers, with applications that do not know of shmetrics."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from servers import Server, free_port, serve
from support import STRESS, eventually, lacking, output, require, run

GUNICORN = f"{sys.executable} -m gunicorn -b 127.0.0.1:{{port}} -w 2"
UVICORN = f"{sys.executable} -m uvicorn --port {{port}} --workers 2 --lifespan off --no-access-log"
UWSGI = "uwsgi --plugin python3 --http-socket 127.0.0.1:{port} -M -p 2 -L --worker-reload-mercy 3 --module shop:app"
ROUNDS = 10 if STRESS else 1


def newest(*values):
    return pytest.param(*values, marks=pytest.mark.newest)


def oldest(*values):
    return pytest.param(*values, marks=pytest.mark.oldest)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def workers(server):
    master = server.process.pid
    found = []
    for pid in Path(f"/proc/{master}/task/{master}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            command = Path(f"/proc/{pid}/cmdline").read_text()  # a zombie's is empty
            if command and "resource_tracker" not in command:
                found.append(int(pid))
    return found


def reload(server):
    """Returns once no old worker is left to take a request."""
    eventually(lambda: len(workers(server)) == 2)
    old = workers(server)
    server.buy()
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: all(map(has_ended, old)))


def buy_and_kill(server):
    """Has a worker serve, and kills it."""
    pid = [server.buy() for _ in range(20)][-1]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: has_ended(pid))
    return pid


@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("gunicorn", f"{GUNICORN} shop:app"),
        ("gunicorn", f"{GUNICORN} --preload shop:app"),
        newest("gunicorn", f"{GUNICORN} --threads 4 shop:app"),
        newest("gunicorn", f"{GUNICORN} --threads 4 --preload shop:app"),
        newest("uvicorn", f"{UVICORN} shop:asgi"),
        oldest("uwsgi", UWSGI),
        oldest("uwsgi", f"{UWSGI} --lazy-apps"),
    ],
    ids=["sync", "sync-preload", "threads", "threads-preload", "uvicorn", "uwsgi", "uwsgi-lazy"],
)
def test_totals_are_exact_through_kills_and_reloads(segment, program, command):
    require(program)
    with serve(segment, command) as server:
        for _ in range(ROUNDS):
            killed = buy_and_kill(server)
            reload(server)
        serving = [server.buy() for _ in range(10)][-1]
        page = server.page()
    assert page["requests_total{path=/buy}"] == server.bought
    assert page["seconds_count"] == server.bought
    assert f"last_request{{pid={killed}}}" not in page
    assert page[f"has_served{{pid={killed}}}"] == 1
    assert [key for key in page if key.startswith("build_info")] == ["build_info{version=1}"]
    assert page[f"last_request{{pid={serving}}}"] == 1
    if "--preload" in command:
        assert page["imports_total"] == 1


@pytest.mark.parametrize("flags", ["--preload", newest("")])
def test_recycled_workers_leave_their_counts_and_no_live_gauges(segment, flags):
    require("gunicorn")
    with serve(segment, f"{GUNICORN} {flags} --max-requests 5 shop:app") as server:
        pids = {server.buy() for _ in range(25 * ROUNDS)}
        page = server.page()
    assert len(pids) >= 5
    assert page["requests_total{path=/buy}"] == server.bought
    assert sum(key.startswith("last_request") for key in page) <= 3
    assert page["build_info{version=1}"] == 1


@pytest.mark.parametrize(
    ("library", "application", "series"),
    [
        newest("prometheus_flask_exporter", "flask_shop:app", "flask_http_request_total{method=GET,status=200}"),
        oldest(
            "django_prometheus",
            "django_shop:app",
            "django_http_requests_total_by_view_transport_method_total{method=GET,transport=http,view=buy}",
        ),
    ],
    ids=["flask", "django"],
)
@pytest.mark.parametrize("has_folder", [False, True])
def test_libraries(segment, folder, library, application, series, has_folder):
    require(library)
    variables = {"PROMETHEUS_MULTIPROC_DIR": str(folder)} if has_folder else {}
    with serve(segment, f"{GUNICORN} --preload {application}", **variables) as server:
        buy_and_kill(server)
        server.buy()
        assert server.page()[series] == server.bought


@pytest.mark.newest
@pytest.mark.parametrize("has_folder", [False, True])
def test_flask_exporters_gunicorn_classes(segment, folder, has_folder):
    require("prometheus_flask_exporter")
    port = free_port()
    variables = {"METRICS_PORT": str(port)} | ({"PROMETHEUS_MULTIPROC_DIR": str(folder)} if has_folder else {})
    with serve(segment, f"{GUNICORN} -c python:flask_config flask_shop:app", **variables) as server:
        buy_and_kill(server)
        server.buy()
        for answering in (server, Server(server.process, port)):
            assert answering.page()["flask_http_request_total{method=GET,status=200}"] == server.bought


@pytest.mark.parametrize("application", ["private_shop:app", "private_shop:create_app()"])
def test_a_servers_private_registry_has_the_totals(segment, application):
    require("gunicorn")
    with serve(segment, f"{GUNICORN} --max-requests 3 {application}") as server:
        for _ in range(4):
            server.buy()
            assert server.page()["requests_total"] == server.bought


@pytest.mark.newest
def test_celerys_prefork_pool(segment, folder):
    require("celery")
    queue = folder / "queue"
    queue.mkdir()
    output(run(sys.executable, "-m", "tasks", "12", QUEUE_FOLDER=str(queue)))
    command = f"{sys.executable} -m celery -A tasks worker -c 2 --without-mingle --without-gossip --without-heartbeat"
    with serve(segment, command, QUEUE_FOLDER=str(queue)) as server:
        eventually(lambda: server.page()["tasks_total"] >= 1012)
        assert server.page()["tasks_total"] == 1012


def require_root():
    require("gunicorn")
    if os.geteuid() != 0:
        lacking("root")


@pytest.mark.oldest  # other users can read Debian's Python
@pytest.mark.parametrize(
    ("command", "flags"),
    [
        (f"{GUNICORN} --user nobody shop:app", []),
        (f"{GUNICORN} --user nobody --preload shop:app", []),
        (f"{GUNICORN} --user nobody --preload shop:app", ["--owner", "nobody"]),
        (f"{UWSGI} --uid nobody", []),
    ],
    ids=["gunicorn", "preload", "owner", "uwsgi"],
)
def test_a_root_master_with_workers_of_another_user(segment, command, flags):
    require_root()
    with serve(segment, command, flags=flags) as server:
        buy_and_kill(server)
        server.buy()
        assert server.page()["requests_total{path=/buy}"] == server.bought


@pytest.mark.oldest
def test_roots_segment_goes_to_the_workers_user(segment):
    require_root()
    output(run("shmetrics-run", "--segment", segment, sys.executable, "-m", "shop"))
    with serve(segment, f"{GUNICORN} --user nobody shop:app") as server:
        server.buy()
        assert server.page()["imports_total"] >= 2
