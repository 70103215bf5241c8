"""The segment as the client's Metric objects, for applications that ask for those."""

import re
from collections.abc import Iterable

from prometheus_client.metrics_core import Metric
from prometheus_client.samples import Exemplar, Sample

from . import _segment
from ._family import Family, by_name, escape_label
from ._page import family_name

_LABELS = r'(?:\w+="(?:[^"\\]|\\.)*",?)*'
_SAMPLE = re.compile(rf"([\w:]+)(?:\{{({_LABELS})\}})? (\S+)(?: # \{{({_LABELS})\}} (\S+)(?: (\S+))?)?")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], text) if "\\" in text else text


def _parse_labels(text: str | None) -> dict[str, str]:
    return {name: _unescape(value) for name, value in _LABEL.findall(text or "")}


def _parse_sample(line: str) -> Sample:
    found = _SAMPLE.fullmatch(line)
    if not found:
        raise ValueError(f"shmetrics cannot read this line of its page: {line!r}")
    name, labels, value, exemplar_labels, exemplar_value, exemplar_time = found.groups()
    exemplar = None
    if exemplar_value:
        timestamp = float(exemplar_time) if exemplar_time else None
        exemplar = Exemplar(_parse_labels(exemplar_labels), float(exemplar_value), timestamp)
    return Sample(name, _parse_labels(labels), float(value), None, exemplar)


def empty_metric(family: Family) -> Metric:
    return Metric(family.definition.name, family.documentation, family.definition.type, family.unit)


def _known_family(sample_name: str) -> Family | None:
    family = by_name.get(sample_name)
    if family is None:
        family = by_name.get(family_name(sample_name))
        if family and family.definition.type not in ("histogram", "summary"):
            return None
    return family


def _as_the_client_spells(sample: Sample, family: Family) -> Sample:
    """Undoes the escaping of names, and puts back the empty labels that a page leaves out."""
    definition = family.definition
    labels = sample.labels
    if "shmetrics_overflow" not in labels:
        labels = {name: labels.pop(escape_label(name), "") for name in definition.labels} | labels
    if definition.type == "info":
        labels = {name: value for name, value in labels.items() if value}
    return sample._replace(name=definition.name + sample.name.removeprefix(family.stem), labels=labels)


def read(names: Iterable[str] | None) -> list[Metric]:
    """Returns the families with these names, or all for None. Those without samples are left out."""
    metrics: dict[tuple[str, str], Metric] = {}
    documentation: dict[str, str] = {}
    name = kind = ""
    for line in _segment.page(names, openmetrics=True).decode().split("\n"):
        if line.startswith("# HELP "):
            described, _, text = line.removeprefix("# HELP ").partition(" ")
            documentation[described] = _unescape(text)
        elif line.startswith("# TYPE "):
            name, kind = line.split(" ")[2:]
        elif line and not line.startswith("#"):
            sample = _parse_sample(line)
            # This process knows better what the page types as unknown, or as a gauge for want of Info and Enum.
            family = _known_family(sample.name)
            key = (family.stem, family.definition.type) if family else (name, kind)
            if key not in metrics:
                metrics[key] = empty_metric(family) if family else Metric(name, documentation.get(name, ""), kind)
            metrics[key].samples.append(_as_the_client_spells(sample, family) if family else sample)
    return list(metrics.values())


def read_family(family: Family) -> Metric:
    """Returns one family, with what this process's set_function gauges give in place of their series."""
    metric = empty_metric(family)
    labels = family.definition.labels
    functions = dict(family.functions)
    if not family.refusal and () not in functions:
        for found in read([family.name]):
            metric.samples += [s for s in found.samples if tuple(map(s.labels.get, labels)) not in functions]
    for values, gauge in functions.items():
        for sample in gauge._child_samples():
            metric.add_sample(metric.name, dict(zip(labels, values, strict=True)), sample.value)
    return metric
