"""The client's classes, with several processes."""

import multiprocessing
import os
import threading

import pytest
from prometheus_client import REGISTRY, Counter, Enum, Gauge, Histogram, Info, Summary
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.values import MutexValue

from shmetrics import _children, _core
from support import STRESS, in_another_process, shown, worker

FORK = multiprocessing.get_context("fork")


def test_what_a_master_counted_before_it_forked_counts_once(name, registry):
    counter = Counter(name, "", registry=registry)
    counter.inc(5)
    in_another_process(counter.inc)
    in_another_process(lambda: counter.inc(0.5))
    assert shown(registry) == {f"{name}_total": 6.5}


def test_label_values_are_told_apart_by_their_text(name, registry):
    counter = Counter(name, "", ["a", "b"], registry=registry)
    for _ in range(2):
        for value in (1, 1.0, True, "1"):
            counter.labels(value, None).inc()
            counter.labels(b=None, a=value).inc()
    assert shown(registry) == {
        f"{name}_total{{a=1,b=None}}": 8,
        f"{name}_total{{a=1.0,b=None}}": 4,
        f"{name}_total{{a=True,b=None}}": 4,
    }


def test_a_label_may_be_named_self_or_worker(name, registry):
    Gauge(name, "", ["self", "worker"], registry=registry).labels("a", "b").set(1)
    assert shown(registry) == {f"{name}{{pid={os.getpid()},self=a,worker=b}}": 1}


def test_threads_count_exactly(name, registry):
    counter = Counter(name, "", ["a"], registry=registry)
    threads = [threading.Thread(target=lambda: [counter.labels(i % 50).inc() for i in range(5000)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(shown(registry).values()) == {400}


def test_timers_and_decorators(name, registry):
    seconds = Histogram(f"{name}_h", "", registry=registry)
    summary = Summary(f"{name}_s", "", registry=registry)
    failures = Counter(f"{name}_c", "", registry=registry)
    busy = Gauge(f"{name}_g", "", multiprocess_mode="livesum", registry=registry)

    @seconds.time()
    @summary.time()
    @failures.count_exceptions()
    @busy.track_inprogress()
    def fail():
        raise KeyError(shown(registry)[f"{name}_g"])

    with pytest.raises(KeyError, match="1"):
        fail()
    page = shown(registry)
    assert [page[f"{name}_{rest}"] for rest in ("h_count", "s_count", "c_total", "g")] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("mode", "own", "both"),
    [("sum", 2, 7), ("max", 2, 5), ("min", 9, 5), pytest.param("mostrecent", 9, 5, marks=pytest.mark.newest)],
)
@pytest.mark.parametrize("prefix", ["", "live"])
def test_modes_that_combine(name, registry, prefix, mode, own, both):
    gauge = Gauge(name, "", multiprocess_mode=prefix + mode, registry=registry)
    gauge.set(own)
    with worker(lambda: gauge.set(5)):
        assert shown(registry) == {name: both}
    assert shown(registry) == {name: own if prefix else both}


@pytest.mark.parametrize("mode", ["all", "liveall"])
def test_modes_with_a_pid_label(name, registry, mode):
    gauge = Gauge(name, "", multiprocess_mode=mode, registry=registry)
    own = {f"{name}{{pid={os.getpid()}}}": 0}
    with worker(lambda: gauge.inc(5)) as pid:
        both = own | {f"{name}{{pid={pid}}}": 5}
        assert shown(registry) == both
        assert registry.get_sample_value(name) == 0
        assert registry.get_sample_value(name, {"pid": str(pid)}) == 5
    assert shown(registry) == (both if mode == "all" else own)


@pytest.mark.parametrize(
    "mode", ["livesum", "sum", "livemax", pytest.param("livemostrecent", marks=pytest.mark.newest)]
)
@pytest.mark.parametrize("remove", [lambda gauge: gauge.remove("x"), lambda gauge: gauge.clear()])
def test_removing_takes_only_this_processes_part(name, registry, mode, remove):
    gauge = Gauge(name, "", ["a"], multiprocess_mode=mode, registry=registry)
    with worker(lambda: gauge.labels("x").set(2)):
        gauge.labels("x").set(7)
        remove(gauge)
        assert shown(registry) == {f"{name}{{a=x}}": 2}
    assert shown(registry) == ({f"{name}{{a=x}}": 2} if mode == "sum" else {})
    gauge.clear()
    assert shown(registry) == {}


def test_an_applications_own_pid_label_stays(name, registry):
    Gauge(name, "", ["pid"], registry=registry).labels("mine").set(-1)
    assert shown(registry) == {f"{name}{{pid=mine}}": -1}


@pytest.mark.newest
def test_a_starting_worker_leaves_the_most_recent_value(name, registry):
    gauge = Gauge(name, "", multiprocess_mode="mostrecent", registry=registry)
    assert shown(registry) == {}
    gauge.set(3)
    in_another_process(lambda: Gauge(name, "", multiprocess_mode="mostrecent", registry=None))
    assert shown(registry) == {name: 3}
    with pytest.raises(RuntimeError, match="mostrecent"):
        gauge.inc()


def test_remove_and_clear_reach_other_processes_series(name, registry):
    counter = Counter(name, "", ["a"], registry=registry)
    in_another_process(lambda: [counter.labels(a).inc() for a in "xyz"])
    counter.remove("x")
    assert shown(registry) == {f"{name}_total{{a=y}}": 1, f"{name}_total{{a=z}}": 1}
    counter.clear()
    assert shown(registry) == {}


def test_labels_brings_back_what_another_process_removed(name, registry):
    counter = Counter(name, "", ["a"], registry=registry)
    counter.labels("x").inc(3)
    in_another_process(counter.clear)
    counter.labels("x")
    assert shown(registry) == {f"{name}_total{{a=x}}": 0}


@pytest.mark.newest
def test_reset_is_for_all_processes(name, registry):
    counter = Counter(name, "", registry=registry)
    counter.inc(3)
    in_another_process(counter.reset)
    assert shown(registry) == {f"{name}_total": 0}
    counter.inc()
    assert shown(registry) == {f"{name}_total": 1}


def test_the_latest_info_wins_and_a_starting_worker_leaves_it(name, registry):
    info = Info(name, "", registry=registry)
    info.info({"version": "1"})
    in_another_process(lambda: info.info({"version": "2"}))
    in_another_process(lambda: Info(name, "", registry=None))
    assert shown(registry) == {f"{name}_info{{version=2}}": 1}


def test_infos_may_have_different_keys(name, registry):
    info = Info(name, "", ["part"], registry=registry)
    info.labels("a").info({"x": "1"})
    in_another_process(lambda: info.labels("b").info({"x": "2"}))
    info.labels("c").info({"y": "3"})
    assert sorted(shown(registry)) == [f"{name}_info{{part={rest}}}" for rest in ("a,x=1", "b,x=2", "c,y=3")]
    assert registry.get_sample_value(f"{name}_info", {"part": "c", "y": "3"}) == 1


def test_an_info_that_changes_its_keys_has_one_series(name, registry):
    info = Info(name, "", registry=registry)
    for keys in ("a", "ab", "b", "a"):
        info.info(dict.fromkeys(keys, "1"))
        assert shown(registry) == {f"{name}_info{{{','.join(f'{key}=1' for key in keys)}}}": 1}


def test_an_info_reads_few_series_for_each_child(name, registry, monkeypatch):
    listed = []
    list_series = _core.list_series
    monkeypatch.setattr(_core, "list_series", lambda *args: listed.append(list_series(*args)) or listed[-1])
    info = Info(name, "", ["part"], registry=registry)

    for version in "12":
        for part in range(2500):
            info.labels(part).info({"version": version})

    assert sum(count for _, count in listed) < 4 * 5000
    assert set(shown(registry)) == {f"{name}_info{{part={part},version=2}}" for part in range(2500)}


def test_the_latest_state_wins_and_a_starting_worker_leaves_it(name, registry):
    enum = Enum(name, "", states=["off", "on"], registry=registry)
    assert shown(registry) == {f"{name}{{{name}=off}}": 1, f"{name}{{{name}=on}}": 0}
    in_another_process(lambda: enum.state("on"))
    in_another_process(lambda: Enum(name, "", states=["off", "on"], registry=None))
    assert shown(registry) == {f"{name}{{{name}=off}}": 0, f"{name}{{{name}=on}}": 1}


def test_a_subclass_keeps_its_overrides(name, registry):
    class Doubling(Counter):
        def inc(self, amount=1, exemplar=None):
            super().inc(2 * amount, exemplar)

        def labels(self, a):
            return super().labels(a.lower())

    counter = Doubling(name, "", ["a"], registry=registry)
    counter.labels("X").inc()
    in_another_process(lambda: counter.labels("x").inc(2))
    assert shown(registry) == {f"{name}_total{{a=x}}": 6}


def test_a_subclass_makes_its_own_samples_from_every_processes_values(name):
    class Negated(Gauge):
        def _child_samples(self):
            return [sample._replace(value=-sample.value) for sample in super()._child_samples()]

    gauge = Negated(name, "", ["a"], multiprocess_mode="livesum")
    with worker(lambda: gauge.labels("x").set(4)):
        assert shown(REGISTRY)[f"{name}{{a=x}}"] == -4


def test_a_subclass_with_its_own_values_is_shown_and_logged(name, registry, caplog):
    class Local(Counter):
        def _metric_init(self):
            self._value = MutexValue("counter", name, name, (), (), "")
            self._created = 0

    Local(name, "", ["a"], registry=registry).labels("x").inc()
    assert shown(registry)[f"{name}_total{{a=x}}"] == 1
    assert f"{name} is not shared" in caplog.text


def test_processes_that_race_leave_one_state(name, registry):
    enum = Enum(name, "", states=["a", "b", "c"], registry=registry)
    for _ in range(100 if STRESS else 5):
        processes = [FORK.Process(target=lambda state=state: [enum.state(state) for _ in range(200)]) for state in "bc"]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        assert sorted(shown(registry).values()) == [0, 0, 1]


def test_removing_children_keeps_the_others_cached(name):
    counter = Counter(name, "", ["a"], registry=None)
    children = [counter.labels(i) for i in range(500)]
    for i in range(0, 500, 2):
        counter.remove(i)
    counter._metrics.clear()  # so that only the cache has them
    assert [counter.labels(i) is children[i] for i in range(500)] == [False, True] * 250


def test_private_values_can_be_read(name):
    histogram = Histogram(name, "", buckets=[1, 1, 2], registry=None)
    in_another_process(lambda: [histogram.observe(value) for value in (1, 2, 2, 9)])
    assert histogram._sum.get() == 14
    assert [bucket.get() for bucket in histogram._buckets] == [1, 0, 2, 1]


def test_libraries_may_fill_in_buckets_counts_and_sums(name, registry):
    histogram = Histogram(f"{name}_h", "", buckets=[1], registry=registry)
    summary = Summary(f"{name}_s", "", registry=registry)

    def fill():
        histogram._sum.inc(7.5)
        histogram._buckets[0].inc(2)
        for _ in range(2):
            histogram._buckets[1].inc(0.5)
        summary._count.inc(2**33)
        summary._sum.set(4)

    in_another_process(fill)
    fill()

    assert shown(registry) == {
        f"{name}_h_bucket{{le=1.0}}": 4,
        f"{name}_h_bucket{{le=+Inf}}": 6,
        f"{name}_h_count": 6,
        f"{name}_h_sum": 15,
        f"{name}_s_count": 2**34,
        f"{name}_s_sum": 8,
    }


def test_setting_a_count_to_zero_resets_it(name, registry):
    summary = Summary(name, "", registry=registry)
    summary.observe(3)
    summary._count.set(0)
    summary._sum.set(0)
    assert shown(registry) == {f"{name}_count": 0, f"{name}_sum": 0}


@pytest.mark.parametrize("interrupt", [lambda work: work(), in_another_process], ids=["signal", "fork"])
def test_labels_may_be_called_while_it_makes_a_child(name, registry, interrupt):
    class Interrupted(Counter):
        def _metric_init(self):
            if self._labelvalues == ("outer",):
                assert not counter._lock.locked()
                interrupt(lambda: counter.labels("inner").inc())
            super()._metric_init()

    counter = Interrupted(name, "", ["a"], registry=registry)
    counter.labels("outer").inc()
    assert shown(registry) == {f"{name}_total{{a=inner}}": 1, f"{name}_total{{a=outer}}": 1}


def test_the_label_cache_is_bounded_and_loses_no_count(name, registry, monkeypatch):
    monkeypatch.setattr(_children, "MOST_CHILDREN", 100)
    counter = Counter(name, "", ["a"], registry=registry)
    held = counter.labels(0)
    for i in range(2000):
        counter.labels(i % 1000).inc()
    held.inc()
    assert len(counter._metrics) <= 100
    assert sum(shown(registry).values()) == 2001


def test_a_name_that_a_histograms_samples_have_is_taken_until_it_is_unregistered(name, registry):
    histogram = Histogram(name, "", registry=registry)
    with pytest.raises(ValueError, match="Duplicated"):
        Counter(f"{name}_bucket", "", registry=registry)
    registry.unregister(histogram)
    Counter(f"{name}_bucket", "", registry=registry).inc()
    assert shown(registry) == {f"{name}_bucket_total": 1}


def test_a_duplicate_raises_and_leaves_the_first_alone(name, registry):
    first = Counter(name, "", ["a"], registry=registry)
    with pytest.raises(ValueError, match="Duplicated"):
        Counter(name, "", registry=registry)
    first.labels("x").inc()
    assert shown(registry) == {f"{name}_total{{a=x}}": 1}


def test_an_unregistered_metric_frees_its_name(name, registry):
    first = Counter(name, "", ["a"], registry=registry)
    registry.unregister(first)
    Counter(name, "", ["b"], registry=registry).labels("x").inc()
    assert shown(registry) == {f"{name}_total{{b=x}}": 1}


def test_a_name_with_two_sets_of_labels_shows_both(name, registry):
    first = Counter(name, "", registry=registry)
    second = Counter(name, "", ["a"], registry=None)
    first.inc()
    second.labels("x").inc(2)
    MultiProcessCollector(registry)
    assert [shown(registry)[f"{name}_total{labels}"] for labels in ("", "{a=x}")] == [1, 2]


def test_a_name_with_two_types_is_logged(name, registry, caplog):
    first = Gauge(name, "", multiprocess_mode="sum", registry=registry)
    Summary(name, "", registry=None).observe(5)
    first.inc()
    assert shown(registry) == {name: 1}
    assert f"'{name}' is left off the page" in caplog.text


def test_a_name_past_the_limit_is_counted_and_logged(caplog):
    before = shown(REGISTRY).get("shmetrics_errors_total", 0)
    Counter("n" * 2000, "", registry=None).inc()
    assert shown(REGISTRY)["shmetrics_errors_total"] == before + 2
    assert "1024" in caplog.text.replace(",", "")


@pytest.mark.parametrize(
    ("value", "amount", "reason"),
    [("v" * 9000, 1, "labels_too_long"), ("v", float("nan"), "bad_value")],
    ids=["long", "nan"],
)
def test_a_refused_update_is_counted_and_logged_once(name, caplog, value, amount, reason):
    counter = Counter(name, "", ["a"], registry=None)
    counter.labels(value).inc(amount)
    counter.labels(value).inc(amount)
    assert shown(REGISTRY)[f"shmetrics_refusals_total{{family={name}_total,reason={reason}}}"] == 2
    assert caplog.text.count(reason) == 1


def test_a_lone_surrogate_and_a_long_help_lose_no_count(name, registry):
    Counter(name, "é" * 20_000, ["a"], registry=registry).labels("x\udc80").inc()
    assert shown(registry) == {f"{name}_total{{a=x\ufffd}}": 1}
