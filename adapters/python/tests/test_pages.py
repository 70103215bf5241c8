"""The application's own /metrics."""

import asyncio
import zlib

import pytest
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, make_asgi_app, make_wsgi_app
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from shmetrics import _objects
from support import in_another_process, parse, shown

OPENMETRICS = "application/openmetrics-text; version=1.0.0"


def get(registry, accept="", encoding="", query=""):
    headers = {}
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/metrics", "QUERY_STRING": query}
    request |= {"HTTP_ACCEPT": accept, "HTTP_ACCEPT_ENCODING": encoding}
    body = b"".join(make_wsgi_app(registry)(request, lambda status, sent: headers.update(sent)))
    assert headers.get("Content-Encoding", "") == encoding
    if not encoding:
        return body
    one_member = zlib.decompressobj(wbits=31)
    body = one_member.decompress(body)
    assert one_member.eof
    assert one_member.unused_data == b""
    return body


@pytest.fixture(params=[("", ""), ("", "gzip"), (OPENMETRICS, ""), (OPENMETRICS, "gzip")], ids=str)
def scrape(request):
    accept, encoding = request.param

    def scrape(registry, query=""):
        page = get(registry, accept, encoding, query)
        return parse(page, parse_openmetrics) if accept else parse(page)

    return scrape


class Fixed:
    def __init__(self, name, value):
        self.metric = GaugeMetricFamily(name, "", value)

    def collect(self):
        return [self.metric]


def test_the_default_registry_has_what_only_another_worker_made(name, scrape, monkeypatch):
    monkeypatch.delattr(_objects, "read")  # no page is parsed
    in_another_process(lambda: Counter(name, "# TYPE", ["a"]).labels("#\n# EOF").inc())
    page = scrape(REGISTRY)
    assert page[f"{name}_total{{a=#\n# EOF}}"] == 1
    assert page["process_resident_memory_bytes"] > 0


def test_another_registry_has_only_its_own_metrics(name, registry, scrape):
    assert scrape(registry) == {}
    counter = Counter(name, "", registry=registry)
    Counter(f"{name}_other", "", registry=None)
    registry.register(Fixed(f"{name}_fixed", 7))
    in_another_process(counter.inc)
    assert scrape(registry) == {f"{name}_total": 1, f"{name}_fixed": 7}


def test_a_multiprocess_collector_has_everything_once(name, registry, scrape):
    Counter(name, "", registry=registry).inc()
    Counter(f"{name}_other", "", registry=None).inc(2)
    Gauge(f"{name}_function", "", registry=None).set_function(lambda: 3)
    MultiProcessCollector(registry)
    mark_process_dead(1)
    page = scrape(registry)
    assert {key: value for key, value in page.items() if key.startswith(f"{name}_")} == {
        f"{name}_total": 1,
        f"{name}_other_total": 2,
        f"{name}_function": 3,
    }


def test_functions_stand_beside_shared_series(name, registry, scrape):
    gauge = Gauge(name, "", ["a"], multiprocess_mode="livesum", registry=registry)
    gauge.labels("set").set(1)
    gauge.labels("function").set_function(lambda: 2)
    gauge.labels("function")
    assert scrape(registry) == {f"{name}{{a=set}}": 1, f"{name}{{a=function}}": 2}
    gauge.remove("function")
    assert scrape(registry) == {f"{name}{{a=set}}": 1}


def test_a_collector_that_wraps_a_metric_shows_it_once(name, registry, scrape):
    histogram = Histogram(name, "", buckets=[1], registry=None)

    class Wrapper:
        def collect(self):
            return histogram.collect()

    registry.register(Wrapper())
    MultiProcessCollector(registry)
    in_another_process(lambda: histogram.observe(1))
    assert scrape(registry)[f"{name}_count"] == 1


def test_names_select_samples_as_in_the_client(name, scrape):
    Counter(f"{name}_c", "").inc()
    Counter(f"{name}_unwanted", "").inc()
    page = scrape(REGISTRY, f"name[]={name}_c_total&name[]=process_open_fds&name[]=absent")
    assert set(page) == {f"{name}_c_total", "process_open_fds"}


def test_a_name_selects_part_of_a_histogram(name, registry):
    Histogram(name, "", registry=registry).observe(3)
    assert parse(get(registry, query=f"name[]={name}_sum")) == {f"{name}_sum": 3}
    assert [s.name for m in registry.restricted_registry([f"{name}_sum"]).collect() for s in m.samples] == [
        f"{name}_sum"
    ]


def test_exemplars_are_on_the_page_and_in_objects(name, registry):
    counter = Counter(f"{name}_c", "", registry=registry)
    histogram = Histogram(f"{name}_h", "", buckets=[1], registry=registry)
    in_another_process(lambda: (counter.inc(2, {"trace": "a"}), histogram.observe(0.5, exemplar={"trace": "b"})))
    for metrics in (parse_openmetrics(get(registry, OPENMETRICS).decode()), registry.collect()):
        exemplars = [s.exemplar[:2] for metric in metrics for s in metric.samples if s.exemplar]
        assert exemplars == [({"trace": "a"}, 2), ({"trace": "b"}, 0.5)]


def test_a_registry_that_overrides_collect_gets_objects(name):
    class Labelling(CollectorRegistry):
        def collect(self):
            for metric in super().collect():
                metric.samples = [s._replace(labels={"site": "x"}) for s in metric.samples]
                yield metric

    registry = Labelling()
    in_another_process(Counter(name, "", registry=registry).inc)
    assert shown(registry) == {f"{name}_total{{site=x}}": 1}


def test_get_sample_value_has_every_processes_counts(name):
    counter = Counter(name, "", ["a", "b"])
    in_another_process(lambda: counter.labels("", "x").inc())
    assert REGISTRY.get_sample_value(f"{name}_total", {"a": "", "b": "x"}) == 1
    assert REGISTRY.get_sample_value(f"{name}_created", {"a": "", "b": "x"}) is None


def test_the_asgi_app(name, registry):
    in_another_process(Counter(name, "", registry=registry).inc)
    sent = []

    async def receive():
        return {"type": "http.request"}

    async def send(message):
        sent.append(message)

    asyncio.run(make_asgi_app(registry)({"type": "http", "headers": []}, receive, send))
    assert parse(sent[-1]["body"]) == {f"{name}_total": 1}


@pytest.mark.newest
def test_dotted_names_are_escaped_as_the_scraper_asks(name, registry):
    Counter(f"{name}.x", "", ["a.b"], registry=registry).labels("v").inc()
    assert shown(registry) == {f"{name}_x_total{{a_b=v}}": 1}
    assert parse(get(registry, "text/plain;version=1.0.0;escaping=allow-utf-8")) == {f"{name}.x_total{{a.b=v}}": 1}
