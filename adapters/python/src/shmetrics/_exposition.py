"""The client's encoders. They print what this process computes, and the helper's page follows it unparsed."""

import gzip
from collections.abc import Callable, Mapping, Sequence

from prometheus_client import REGISTRY, exposition
from prometheus_client.metrics_core import Metric
from prometheus_client.openmetrics import exposition as openmetrics_exposition

from . import _page, _scope, _segment
from ._collect import Contents
from ._family import by_name, escape_name
from ._patch import copy_function, replace_function

Encoder = Callable[..., bytes]
Response = tuple[str, list[tuple[str, str]], bytes]

_client_text: Encoder = copy_function(exposition.generate_latest)
_client_openmetrics: Encoder = copy_function(openmetrics_exposition.generate_latest)
_client_bake_output: Callable[..., Response] = copy_function(exposition._bake_output)
_client_use_gateway: Callable[..., None] = copy_function(exposition._use_gateway)
_client_write_to_textfile: Callable[..., None] = copy_function(exposition.write_to_textfile)


class _Collected:
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def patch() -> None:
    replace_function(exposition.generate_latest, _text)
    replace_function(openmetrics_exposition.generate_latest, _openmetrics)
    replace_function(exposition._bake_output, _bake_output)
    # What is sent elsewhere is this process's report, and its receiver keeps the reports apart.
    replace_function(exposition._use_gateway, _scope.showing_own()(_client_use_gateway))
    replace_function(exposition.write_to_textfile, _scope.showing_own()(_client_write_to_textfile))


def _can_use_page(registry: object, escaping: object) -> bool:
    """The segment has names as escaping by underscores gives them."""
    if not Contents.knows(registry) or escaping == "dots":
        return False
    return escaping in (None, "underscores") or not any(family.is_escaped for family in list(by_name.values()))


def _text(registry: object = REGISTRY, *args: str, **kwargs: str) -> bytes:
    return _encode(_client_text, registry, args, kwargs, openmetrics=False)


def _openmetrics(registry: object, *args: str, **kwargs: str) -> bytes:
    return _encode(_client_openmetrics, registry, args, kwargs, openmetrics=True)


def _encode(
    encoder: Encoder, registry: object, args: Sequence[str], kwargs: Mapping[str, str], *, openmetrics: bool
) -> bytes:
    if not _can_use_page(registry, args[0] if args else kwargs.get("escaping")):
        return encoder(registry, *args, **kwargs)
    contents = Contents(registry)
    local = encoder(_Collected(contents.local), *args, **kwargs)
    return _without_end(local, openmetrics) + _segment_page(contents, openmetrics)


def _without_end(page: bytes, openmetrics: bool) -> bytes:
    return page.removesuffix(_page.END) if openmetrics else page


def _segment_page(contents: Contents, openmetrics: bool) -> bytes:
    page = _segment.page(contents.segment_names(), openmetrics=openmetrics)
    only = None if contents.sample_names is None else set(map(escape_name, contents.sample_names))
    without = contents.names_to_leave_out()
    if only is None and not without:
        return page
    return _page.select(page, openmetrics=openmetrics, without=without, only=only)


def _segment_has_any(names: set[str]) -> bool:
    if not names:
        return False
    page = _segment.page(names | set(map(_page.family_name, names)), openmetrics=False)
    return _page.select(page, openmetrics=False, without=names, only=None) != page


def _bake_output(
    registry: object,
    accept_header: str,
    accept_encoding_header: str,
    params: Mapping[str, object],
    disable_compression: bool,
) -> Response:
    """Has the helper compress the segment's part, which it does many times faster than zlib."""
    encoder: Encoder
    encoder, content_type = exposition.choose_encoder(accept_header)
    wants_gzip = not disable_compression and exposition.gzip_accepted(accept_encoding_header)
    escaping = getattr(encoder, "keywords", {}).get("escaping")
    if not wants_gzip or "name[]" in params or not _can_use_page(registry, escaping):
        return _client_bake_output(registry, accept_header, accept_encoding_header, params, disable_compression)

    openmetrics = content_type.startswith("application/openmetrics-text")
    contents = Contents(registry)
    local = _without_end(encoder(_Collected(contents.local)), openmetrics)
    is_cut = contents.sample_names is not None or contents.segment_names() == set()
    if is_cut or _segment_has_any(contents.names_to_leave_out()):
        body = gzip.compress(local + _segment_page(contents, openmetrics), compresslevel=1)
    else:
        body = _page.prepend_to_gzip(local, _segment.page(contents.segment_names(), openmetrics=openmetrics, gzip=True))
    return "200 OK", [("Content-Type", content_type), ("Content-Encoding", "gzip")], body
