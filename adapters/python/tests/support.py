import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import traceback

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

STRESS = os.environ.get("SHMETRICS_STRESS") == "1"
ENVIRONMENT = {}  # for new processes, without this one's segment
PRINT_PAGE = "import prometheus_client; print(prometheus_client.generate_latest().decode(), end='')"


def lacking(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def require(name):
    if not importlib.util.find_spec(name) and not shutil.which(name, path=ENVIRONMENT["PATH"]):
        lacking(name)


def parse(page, parser=text_string_to_metric_families):
    """Returns a page's values by name and labels, such as 'x{a=1,b=2}'. Nothing may appear twice."""
    text = page.decode()
    typed = [line.split()[2] for line in text.split("\n") if line.startswith("# TYPE ")]
    assert len(typed) == len(set(typed))
    values = {}
    for family in parser(text):
        for sample in family.samples:
            labels = ",".join(f"{name}={value}" for name, value in sorted(sample.labels.items()) if value)
            key = f"{sample.name}{{{labels}}}" if labels else sample.name
            assert key not in values
            values[key] = sample.value
    return values


def shown(registry):
    return parse(generate_latest(registry))


def run(*command, **variables):
    timeout = 1200 if STRESS else 120
    return subprocess.run(
        command, env=ENVIRONMENT | variables, capture_output=True, text=True, timeout=timeout, check=False
    )


def launcher(segment, *flags):
    return ("shmetrics-run", "--segment", segment, *flags)


def python(code, *arguments, launcher=(), **variables):
    return run(*launcher, sys.executable, "-c", textwrap.dedent(code), *arguments, **variables)


def output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextlib.contextmanager
def worker(work):
    """Forks a process that does the work, and lives until it is killed at the end of the block."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            work()
            os.write(writer, b"done")
            time.sleep(120)
        except BaseException:
            os.write(writer, traceback.format_exc().encode())
        finally:
            os._exit(1)
    os.close(writer)
    try:
        assert os.read(reader, 65536).decode() == "done"
        yield pid
    finally:
        os.close(reader)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def in_another_process(work):
    with worker(work):
        pass


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return result
