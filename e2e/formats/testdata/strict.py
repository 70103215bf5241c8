"""Reads a JSON list of OpenMetrics pages, and prints why each is refused, or ""."""

import json
import sys

from prometheus_client.openmetrics.parser import text_string_to_metric_families


def refusal(page: str) -> str:
    try:
        list(text_string_to_metric_families(page))
    except ValueError as error:
        return str(error)
    return ""


json.dump([refusal(page) for page in json.load(sys.stdin)], sys.stdout)
