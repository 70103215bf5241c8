"""install and shmetrics-run, in new processes."""

import os
import shutil
import subprocess
import sys
import textwrap
import urllib.request

import prometheus_client
import pytest

from servers import free_port
from support import ENVIRONMENT, PRINT_PAGE, eventually, launcher, output, parse, python, run


def test_without_install_nothing_changes(segment):
    code = "import shmetrics, prometheus_client as p; p.Gauge('g', '').set(1);" + PRINT_PAGE
    assert "\ng 1.0\n" in output(python(code, SHMETRICS_SEGMENT=segment))
    assert not os.path.exists(segment)


def test_names_that_were_imported_before_install_work(segment):
    code = """
        import sys, urllib.request, shmetrics
        from prometheus_client import Counter, generate_latest, start_http_server
        from prometheus_client.multiprocess import mark_process_dead
        shmetrics.install(sys.argv[1])
        shmetrics.install(sys.argv[1])
        mark_process_dead(1)
        Counter("jobs", "").inc()
        assert b"\\njobs_total 1\\n" in generate_latest()  # the helper's spelling
        start_http_server(int(sys.argv[2]), "127.0.0.1")
        print(urllib.request.urlopen(f"http://127.0.0.1:{sys.argv[2]}/").read().decode(), end="")
    """
    assert parse(output(python(code, segment, str(free_port()))).encode())["jobs_total"] == 1


def test_a_late_install_is_an_error(segment):
    code = "import sys, shmetrics, prometheus_client as p; c = p.Counter('early', '', registry=None)\n"
    assert "comes too late: early " in python(code + "shmetrics.install(sys.argv[1])", segment).stderr


def test_a_second_segment_is_an_error(segment):
    code = "import sys, shmetrics, prometheus_client as p; p.Counter('c', ''); shmetrics.install(sys.argv[1])"
    assert "another segment" in python(code, segment + "2", launcher=launcher(segment)).stderr


def test_an_unsupported_client_is_an_error(segment, folder):
    shutil.copytree(prometheus_client.__path__[0], folder / "prometheus_client")
    (folder / "prometheus_client-0.9.0.dist-info").mkdir()
    search_path = f"{folder}:{ENVIRONMENT['PYTHONPATH']}"
    result = python("import prometheus_client", launcher=launcher(segment), PYTHONPATH=search_path)
    assert "from 0.16 and before 1.0, not 0.9" in result.stderr


def test_a_segment_that_cannot_be_opened_is_an_error(folder):
    path = folder / "notes"
    path.write_text("not a segment\n" * 1000)
    assert f"InstallError: shmetrics cannot start: open segment {path}" in (
        python("import sys, shmetrics; shmetrics.install(sys.argv[1])", path).stderr
    )
    launched = run(*launcher(path), "echo", "ran")
    assert (launched.returncode, launched.stdout) == (1, "")
    assert str(path) in launched.stderr


def test_the_launcher_names_what_is_wrong(segment):
    assert "give --segment" in run("shmetrics-run", "true").stderr
    assert "lots" in run(*launcher(segment, "--size", "lots"), "true").stderr
    assert run(*launcher(segment), "no-such-command").returncode == 127


def test_the_launcher_keeps_another_sitecustomize(segment, folder):
    (folder / "sitecustomize.py").write_text("print('mine', flush=True)")
    search_path = f"{folder}:{ENVIRONMENT['PYTHONPATH']}"
    code = "import sys; print('prometheus_client' in sys.modules)"
    assert output(python(code, launcher=launcher(segment), PYTHONPATH=search_path)) == "mine\nmine\nFalse\n"


def test_the_launcher_reaches_a_python_that_ignores_its_search_path(segment):
    site_packages = ENVIRONMENT["PYTHONPATH"].split(":")[0]
    code = f"import site; site.addsitedir({site_packages!r}); {PRINT_PAGE}"
    assert "\nshmetrics_workers 1\n" in output(run(*launcher(segment), sys.executable, "-I", "-c", code))


def test_a_restart_clears_gauges_and_keeps_counters(segment):
    code = """
        import os, prometheus_client as p
        if "IS_FIRST" in os.environ:
            p.Counter("jobs", "").inc()
            p.Info("build", "").info({"v": "1"})
            p.Gauge("busy", "", multiprocess_mode="sum").inc()
    """
    code = textwrap.dedent(code) + PRINT_PAGE
    output(python(code, launcher=launcher(segment), IS_FIRST="1"))
    page = parse(output(python(code, launcher=launcher(segment))).encode())
    assert page["jobs_total"] == 1
    assert "build_info{v=1}" not in page
    assert "busy" not in page


def test_replacing_a_masters_only_worker_is_no_restart(segment):
    code = """
        import os, sys
        for first in (True, False):
            if os.fork() == 0:
                import shmetrics, prometheus_client as p
                shmetrics.install(sys.argv[1])
                if first:
                    p.Info("build", "").info({"v": "1"})
                else:
                    print(p.REGISTRY.get_sample_value("build_info", {"v": "1"}), flush=True)
                os._exit(0)
            os.wait()
    """
    assert output(python(code, segment)) == "1.0\n"


def test_a_full_segment_keeps_totals_and_raises_nothing(segment):
    code = """
        import prometheus_client as p
        counter = p.Counter("jobs", "", ["a"])
        busy = p.Gauge("busy", "", ["a"], multiprocess_mode="livesum")
        for i in range(3000):
            with busy.labels(i).track_inprogress():
                counter.labels(i).inc()
        print(*(sum(sample.value for sample in metric.collect()[0].samples) for metric in (counter, busy)))
    """
    result = python(code, launcher=launcher(segment, "--size", "64k"))
    assert output(result) == "3000.0 0.0\n"
    assert "segment_full" in result.stderr


def test_a_removed_file_comes_back_with_its_gauges(segment):
    code = """
        import os, sys, time, prometheus_client as p
        p.Info("build", "").info({"v": "1"})
        counter = p.Counter("jobs", "")
        os.remove(sys.argv[1])
        while not os.path.exists(sys.argv[1]):
            counter.inc(0)
            time.sleep(0.05)
        counter.inc()
    """
    page = parse(output(python(textwrap.dedent(code) + PRINT_PAGE, segment, launcher=launcher(segment))).encode())
    assert page["build_info{v=1}"] == 1
    assert page["jobs_total"] == 1


def test_the_multiprocess_folder_may_stay_set(segment, folder):
    (folder / "files").mkdir()
    code = """
        from prometheus_client import CollectorRegistry, Counter, generate_latest, multiprocess
        counter = Counter("jobs", "", ["a"])
        counter.labels("x").inc()
        counter.labels("y").inc()
        counter.remove("y")
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)
        print(generate_latest(registry.restricted_registry(["jobs_total"])).decode(), end="")
    """
    result = python(code, launcher=launcher(segment), PROMETHEUS_MULTIPROC_DIR=str(folder / "files"))
    assert parse(output(result).encode()) == {"jobs_total{a=x}": 1}
    assert result.stderr == ""
    assert os.listdir(folder / "files") == []


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(segment, method):
    page = output(run(sys.executable, "-m", "pool", segment, method))
    assert parse(page.encode())["jobs_total"] == 5 + 100


def test_a_worker_gains_no_thread_and_little_memory(segment):
    code = """
        import prometheus_client as p
        counter = p.Counter("jobs", "", ["a"])
        for i in range(100):
            counter.labels(i).inc()
        p.generate_latest()
        status = dict(line.split()[:2] for line in open("/proc/self/status") if len(line.split()) > 1)
        print(status["Threads:"], status["RssAnon:"])  # without the segment, which all share
    """
    plain_threads, plain_kib = output(python(code)).split()
    threads, kib = output(python(code, launcher=launcher(segment))).split()
    assert threads == plain_threads
    assert int(kib) - int(plain_kib) < 2_000_000 / 1024


def test_the_wheels_privileged_serves_the_segment(segment):
    output(python("import prometheus_client as p; p.Histogram('h', '').observe(1)", launcher=launcher(segment)))
    address = f"127.0.0.1:{free_port()}"

    def page():
        try:
            return urllib.request.urlopen(f"http://{address}/metrics").read()
        except OSError:
            return None

    with subprocess.Popen(["privileged", "--segment", segment, "--web.listen-address", address], env=ENVIRONMENT) as p:
        try:
            assert parse(eventually(page))["h_bucket{le=1.0}"] == 1
        finally:
            p.terminate()


def test_the_launcher_reads_a_tilde_as_the_home_folder(segment):
    home, name = os.path.split(segment)
    printed = output(run("shmetrics-run", f"--segment=~/{name}", "printenv", "SHMETRICS_SEGMENT", HOME=home))
    assert printed.strip() == segment
