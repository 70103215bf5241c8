"""Which processes shmetrics-run reaches, and which of them are one program."""

import os
import sys
from pathlib import Path

import pytest

from support import ENVIRONMENT, PRINT_PAGE, lacking, launcher, output, parse, python, run

SET_GAUGES = """
    import sys, prometheus_client as p
    for mode in ("all", "sum", "max"):
        p.Gauge(mode, "", ["task"], multiprocess_mode=mode).labels(sys.argv[1]).set(3)
    p.Info("last", "", ["task"]).labels(sys.argv[1]).info({"result": "good"})
"""


def site_folder():
    return ENVIRONMENT["PYTHONPATH"].split(":")[0]


def page_of(segment):
    return parse(output(python(PRINT_PAGE, launcher=launcher(segment))).encode())


def test_scripts_in_turn_keep_each_others_gauges_and_replace_their_own(segment):
    for task in "abba":
        output(python(SET_GAUGES, task, launcher=launcher(segment)))

    page = page_of(segment)

    for task in "ab":
        assert page[f"sum{{task={task}}}"] == 3
        assert page[f"max{{task={task}}}"] == 3
        assert page[f"last_info{{result=good,task={task}}}"] == 1
        assert [value for key, value in page.items() if key.startswith("all{") and f"task={task}" in key] == [3]


def test_a_nested_launcher_starts_another_program(segment):
    show = "printenv SHMETRICS_PROGRAM"
    script = f"{show}; shmetrics-run --segment {segment} {show}"
    outer, nested = output(run(*launcher(segment), "sh", "-c", script)).splitlines()
    assert (outer.split()[0], nested.split()[0]) == ("sh", "printenv")


def test_a_user_may_name_the_program(segment):
    assert output(run(*launcher(segment), "printenv", "SHMETRICS_PROGRAM", SHMETRICS_PROGRAM="shop")) == "shop\n"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_that_install_belong_to_their_masters_run(segment, method):
    *children, master = output(run(sys.executable, "-m", "names", segment, method)).splitlines()
    assert children == [master, master]


def test_a_python_beside_the_server_joins_the_segment(segment, folder):
    (folder / "files").mkdir()
    code = (
        f"import site; site.addsitedir({site_folder()!r}); import prometheus_client as p; p.Counter('jobs', '').inc()"
    )

    output(python(code, SHMETRICS_SEGMENT=segment))
    output(python(code, SHMETRICS_SEGMENT=segment, PROMETHEUS_MULTIPROC_DIR=str(folder / "files")))

    assert page_of(segment)["jobs_total"] == 1
    assert os.listdir(folder / "files") == []


def test_the_start_file_names_what_the_path_file_calls(segment):
    """Python 3.15 reads the first instead of the second."""
    entry_point = Path(site_folder(), "shmetrics.start").read_text().strip()
    code = f"import pkgutil; pkgutil.resolve_name({entry_point!r})(); {PRINT_PAGE}"
    assert "\nshmetrics_workers 1\n" in output(python(code, SHMETRICS_SEGMENT=segment, SHMETRICS_RUN="1"))


def test_a_child_that_cannot_open_the_segment_works_alone(segment):
    child = "import prometheus_client as p; p.Counter('jobs', '').inc(); " + PRINT_PAGE
    script = f'rm {segment}; mkdir {segment}; "$0" -c "$1"'

    result = run(*launcher(segment), "sh", "-c", script, sys.executable, child)

    assert parse(output(result).encode())["jobs_total"] == 1
    assert f"metrics are not shared: shmetrics cannot start: open segment {segment}" in result.stderr


@pytest.mark.parametrize("is_first", [False, True])
def test_another_launcher_with_a_sitecustomize(segment, is_first):
    other = (sys.executable, "-m", "instrument")
    launchers = (*launcher(segment), *other) if is_first else (*other, *launcher(segment))
    code = "import sys; print(sys.is_instrumented); " + PRINT_PAGE

    printed = output(python(code, launcher=launchers))

    assert printed.startswith("True\n")
    assert "\nshmetrics_workers 1\n" in printed


def test_a_program_that_root_starts_as_another_user_is_not_given_the_segment(segment):
    if os.geteuid() != 0:
        lacking("root")
    code = "import os, subprocess, prometheus_client; subprocess.run(['true'], preexec_fn=lambda: os.setuid(65534))"
    output(python(code, launcher=launcher(segment)))
    assert os.stat(segment).st_uid == 0
