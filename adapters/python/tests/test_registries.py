"""Which registry shows what."""

import asyncio
import contextlib
import functools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen
from wsgiref.simple_server import make_server

import pytest
from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Enum,
    Gauge,
    Histogram,
    Info,
    Summary,
    generate_latest,
    make_wsgi_app,
    push_to_gateway,
    write_to_textfile,
)
from prometheus_client.multiprocess import MultiProcessCollector

from shmetrics import _children
from support import in_another_process, launcher, output, parse, python, shown, worker


def without_created(page):
    return {key: value for key, value in page.items() if "_created" not in key}


def pushed(registry, folder):
    sent = []
    push_to_gateway("127.0.0.1:1", "job", registry, handler=lambda data, **_: lambda: sent.append(data))
    return parse(sent[0])


def written(registry, folder):
    write_to_textfile(str(folder / "job.prom"), registry)
    return parse((folder / "job.prom").read_bytes())


@pytest.mark.parametrize("send", [pushed, written])
@pytest.mark.parametrize("is_default", [False, True])
def test_what_is_sent_has_this_processes_values(name, registry, folder, send, is_default):
    registry = REGISTRY if is_default else registry
    counter = Counter(f"{name}_c", "", ["a"], registry=registry)
    gauge = Gauge(f"{name}_g", "", registry=registry)
    histogram = Histogram(f"{name}_h", "", buckets=[1], registry=registry)
    summary = Summary(f"{name}_s", "", registry=registry)

    def work(label, amount):
        for update in (counter.labels("both").inc, counter.labels(label).inc, gauge.set):
            update(amount)
        histogram.observe(amount)
        summary.observe(amount)

    with worker(lambda: work("other", 50)):
        work("own", 1)
        page = without_created(send(registry, folder))

    assert {key.removeprefix(f"{name}_"): value for key, value in page.items() if key.startswith(f"{name}_")} == {
        "c_total{a=both}": 1,
        "c_total{a=own}": 1,
        "g": 1,
        "h_bucket{le=1.0}": 1,
        "h_bucket{le=+Inf}": 1,
        "h_count": 1,
        "h_sum": 1,
        "s_count": 1,
        "s_sum": 1,
    }


def test_a_pushed_multiprocess_collector_has_the_totals(name, registry, folder):
    in_another_process(Counter(name, "", registry=registry).inc)
    MultiProcessCollector(registry)
    assert pushed(registry, folder)[f"{name}_total"] == 1


def test_a_registry_for_one_request_shows_only_its_own(name):
    def probe(target):
        registry = CollectorRegistry()
        Counter(f"{name}_c", "", registry=registry).inc()
        Gauge(f"{name}_g", "", ["target"], registry=registry).labels(target).set(1)
        Info(f"{name}_i", "", ["target"], registry=registry).labels(target).info({"v": "1"})
        return without_created(shown(registry))

    in_another_process(lambda: probe("elsewhere"))

    for target in ("first", "second"):
        assert probe(target) == {
            f"{name}_c_total": 1,
            f"{name}_g{{target={target}}}": 1,
            f"{name}_i_info{{target={target},v=1}}": 1,
        }


def counter_with_registry(name):
    registry = CollectorRegistry()
    return Counter(name, "", registry=registry), registry


cached = functools.cache(counter_with_registry)


class Singleton:
    def __init__(self, name):
        self.counter, self.registry = counter_with_registry(name)
        Singleton.instance = self


def in_singleton(name):
    instance = Singleton(name)
    return instance.counter, instance.registry


@pytest.mark.parametrize("keep", [cached, in_singleton])
def test_a_registry_that_the_first_scrape_makes_and_keeps_shows_the_totals(name, keep):
    in_another_process(lambda: keep(name)[0].inc(2))
    _, registry = keep(name)
    assert shown(registry)[f"{name}_total"] == 2


def test_a_scripts_global_registry_shows_only_its_own(segment):
    code = """
        from prometheus_client import CollectorRegistry, Counter
        registry = CollectorRegistry()
        Counter("runs", "", registry=registry).inc()
        print(registry.get_sample_value("runs_total"))
    """
    assert [output(python(code, launcher=launcher(segment))).strip() for _ in range(2)] == ["1.0", "1.0"]


def test_a_later_registry_from_a_library_shows_only_its_own(name):
    library = {"__name__": "library", "CollectorRegistry": CollectorRegistry}
    for _ in range(3):
        registry = eval("CollectorRegistry()", library)
        Counter(name, "", registry=registry).inc()
        assert shown(registry)[f"{name}_total"] == 1


def test_a_jobs_registry_forgets_no_child(name, monkeypatch):
    monkeypatch.setattr(_children, "MOST_CHILDREN", 100)
    for _ in range(2):
        registry = CollectorRegistry()
        counter = Counter(name, "", ["a"], registry=registry)
        for i in range(300):
            counter.labels(i).inc()
        assert list(without_created(shown(registry)).values()) == [1] * 300


def test_a_registry_for_one_request_shows_the_totals_of_the_servers_metrics(name):
    counter = Counter(name, "", registry=None)
    in_another_process(counter.inc)
    registry = CollectorRegistry()
    registry.register(counter)
    assert shown(registry) == {f"{name}_total": 1}


def test_with_the_folder_a_private_registry_is_as_in_multiprocess_mode(segment, folder):
    code = """
        import os
        from prometheus_client import CollectorRegistry, Counter, multiprocess
        private = CollectorRegistry()
        counter = Counter("jobs", "", registry=private)
        counter.inc(5)
        if os.fork() == 0:
            counter.inc()
            print(private.get_sample_value("jobs_total"), flush=True)
            os._exit(0)
        os.wait()
        everything = CollectorRegistry()
        multiprocess.MultiProcessCollector(everything)
        print(private.get_sample_value("jobs_total"), everything.get_sample_value("jobs_total"))
    """
    for command in (launcher(segment), ()):
        assert output(python(code, launcher=command, PROMETHEUS_MULTIPROC_DIR=str(folder))) == "1.0\n5.0 6.0\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda name, registry: Counter(name, "", registry=registry).inc(),
        lambda name, registry: Gauge(name, "", registry=registry).set_function(lambda: 1),
        lambda name, registry: Histogram(name, "", registry=registry),
        lambda name, registry: Info(name, "", registry=registry).info({"v": "1"}),
        lambda name, registry: Enum(name, "", states=["on"], registry=registry),
    ],
)
def test_the_default_registry_leaves_out_what_is_not_in_it(name, registry, make):
    make(f"{name}_none", None)
    make(f"{name}_private", registry)
    in_another_process(lambda: make(f"{name}_elsewhere", None))
    assert [key for key in shown(REGISTRY) if key.startswith(f"{name}_")] == []
    assert [metric.name for metric in REGISTRY.collect() if metric.name.startswith(f"{name}_")] == []


def test_unregistering_takes_a_metric_off_the_page_until_it_is_registered(name):
    counter = Counter(name, "")
    counter.inc()

    REGISTRY.unregister(counter)
    assert f"{name}_total" not in shown(REGISTRY)
    REGISTRY.register(counter)

    assert shown(REGISTRY)[f"{name}_total"] == 1


def test_the_marks_of_unregistered_metrics_are_on_no_page(name):
    Counter(name, "", registry=None)
    assert b"# TYPE python_metrics_outside" not in generate_latest(MultiProcessCollector(None))


class ByCollect(MultiProcessCollector):
    def collect(self):
        return doubled(super().collect())


class ByMerge(MultiProcessCollector):
    @staticmethod
    def merge(files, accumulate=True):
        return doubled(MultiProcessCollector.merge(files, accumulate))


class ByFiles(MultiProcessCollector):
    def collect(self):
        return doubled(self.merge([os.path.join(self._path, "counter_1.db")]))


def doubled(metrics):
    for metric in metrics:
        metric.samples = [sample._replace(value=2 * sample.value) for sample in metric.samples]
        yield metric


@pytest.mark.parametrize("subclass", [ByCollect, ByMerge, ByFiles])
def test_a_subclass_of_the_multiprocess_collector(name, registry, subclass):
    in_another_process(lambda: Counter(name, "").inc(2))
    subclass(registry)
    assert shown(registry)[f"{name}_total"] == 4
    assert shown(registry.restricted_registry([f"{name}_total"])) == {f"{name}_total": 4}


def test_no_counter_falls_whichever_worker_answers(folder):
    def answer():
        (folder / "page").write_bytes(generate_latest(REGISTRY))

    pages = []
    for answer_in in (lambda work: work(), in_another_process) * 2:
        answer_in(answer)
        pages.append(parse((folder / "page").read_bytes()))

    counters = [key for key in pages[0] if key.startswith(("process_", "python_gc_")) and "_total" in key]
    assert len(counters) == 10
    assert pages[0]["process_cpu_seconds_total"] > 0
    for key in counters:
        assert [page[key] for page in pages] == sorted(page[key] for page in pages)
    assert len({page["process_start_time_seconds"] for page in pages}) == 1


def test_a_worker_that_exits_adds_its_processor_time(segment):
    scrape = "import prometheus_client as p; print(p.REGISTRY.get_sample_value('process_cpu_seconds_total'))"
    burn = "import prometheus_client, time\nwhile time.process_time() < 1: pass"
    before = float(output(python(scrape, launcher=launcher(segment))))

    output(python(burn, launcher=launcher(segment)))

    assert float(output(python(scrape, launcher=launcher(segment)))) > before + 0.95


def by_to_thread(name):
    async def view():
        counter, registry = counter_with_registry(name)
        counter.inc()
        return await asyncio.to_thread(generate_latest, registry)

    return asyncio.run(view())


def by_a_closure_in_the_loops_executor(name):
    async def view():
        counter, registry = counter_with_registry(name)
        counter.inc()
        return await asyncio.get_running_loop().run_in_executor(None, lambda: generate_latest(registry))

    return asyncio.run(view())


def by_an_executor(name):
    counter, registry = counter_with_registry(name)
    counter.inc()
    with ThreadPoolExecutor() as executor:
        return executor.submit(generate_latest, registry).result()


@pytest.mark.parametrize("answer", [by_to_thread, by_a_closure_in_the_loops_executor, by_an_executor])
def test_a_first_requests_registry_that_another_thread_collects_shows_only_its_own(name, answer):
    in_another_process(lambda: counter_with_registry(name)[0].inc(2))
    assert parse(answer(name))[f"{name}_total"] == 1


def by_the_clients_server(name):
    _, registry = counter_with_registry(name)
    generate_latest(registry)  # as a check at the start might
    with make_server("127.0.0.1", 0, make_wsgi_app(registry)) as server:
        threading.Thread(target=server.handle_request).start()
        with urlopen(f"http://127.0.0.1:{server.server_port}") as response:
            return response.read()


async def serve_once(make_page):
    async def answer(_, writer):
        writer.write(await make_page())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        with contextlib.closing(writer):
            return await reader.read()


def by_a_loops_executor(name):
    _, registry = counter_with_registry(name)
    return asyncio.run(serve_once(lambda: asyncio.to_thread(generate_latest, registry)))


def by_a_loop_in_the_same_thread(name):
    _, registry = counter_with_registry(name)

    async def make_page():
        return generate_latest(registry)

    return asyncio.run(serve_once(make_page))


@pytest.mark.parametrize("serve", [by_the_clients_server, by_a_loops_executor, by_a_loop_in_the_same_thread])
def test_the_registry_of_a_call_that_runs_a_server_shows_the_totals(name, serve):
    in_another_process(lambda: counter_with_registry(name)[0].inc(2))
    assert parse(serve(name))[f"{name}_total"] == 2
