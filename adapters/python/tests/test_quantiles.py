"""The Summary that has quantiles."""

import json
import math
from datetime import timedelta

import pytest
from prometheus_client import REGISTRY, write_to_textfile

from shmetrics.quantiles import Summary
from support import in_another_process, output, parse, python, run, shown


def test_quantiles_cover_processes_that_were_killed(name):
    summary = Summary(name, "", ["k"], quantiles=[0.5, 1])
    summary.labels("a").observe(1)
    in_another_process(lambda: summary.labels("a").observe(2))
    in_another_process(lambda: summary.labels("a").observe(30))
    assert shown(REGISTRY.restricted_registry([name, f"{name}_count"])) == {
        f"{name}{{k=a,quantile=0.5}}": 2,
        f"{name}{{k=a,quantile=1.0}}": 30,
        f"{name}_count{{k=a}}": 3,
    }
    assert REGISTRY.get_sample_value(name, {"k": "a", "quantile": "1.0"}) == 30


def test_an_empty_window_gives_nan(name):
    Summary(name, "")
    assert math.isnan(shown(REGISTRY)[f"{name}{{quantile=0.99}}"])


def test_the_window_reaches_the_segment(segment):
    code = """
        import shmetrics, sys
        from shmetrics.quantiles import Summary
        shmetrics.install(sys.argv[1])
        Summary("s", "", quantiles=[0.25], max_age=7.25, age_buckets=60).observe(1)
    """
    output(python(code, segment))
    # Of 7,250 ms, 60 steps have 120 each.
    (status,) = json.loads(output(run("privileged", "top", "--json", "--segment", segment)))
    found = [family["quantiles"] for family in status["families"] if family["name"] == "s"]
    assert found == [{"ranks": [0.25], "max_age_seconds": 7.2, "series_with_gap": 0}]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"quantiles": [99]}, "quantile 99"),
        ({"quantiles": 0.5}, "quantiles is 0.5"),
        ({"quantiles": [(0.5, 0.05)]}, "must be ranks"),
        ({"max_age": -1}, "max_age is -1"),
        ({"max_age": timedelta(minutes=-1)}, "max_age is -60"),
        ({"age_buckets": -1}, "age_buckets"),
    ],
)
def test_a_bad_option_is_named(name, options, problem):
    with pytest.raises(ValueError, match=problem):
        Summary(name, "", **options)


def test_a_text_file_has_the_quantiles_of_this_processes_series(name, registry, folder):
    summary = Summary(name, "", ["k"], quantiles=[1], registry=registry)
    in_another_process(lambda: (summary.labels("a").observe(30), summary.labels("other").observe(1)))
    summary.labels("a").observe(2)

    write_to_textfile(str(folder / "job.prom"), registry)

    page = parse((folder / "job.prom").read_bytes())
    assert {key: value for key, value in page.items() if "_created" not in key} == {
        f"{name}{{k=a,quantile=1.0}}": 30,
        f"{name}_count{{k=a}}": 1,
        f"{name}_sum{{k=a}}": 2,
    }
