"""A Summary with quantiles, which prometheus_client's lacks."""

import struct
from collections.abc import Iterable
from datetime import timedelta

import prometheus_client

__all__ = ["Summary"]


class Summary(prometheus_client.Summary):
    """Takes the client's arguments, and also shows quantiles of all processes' recent observations.

    quantiles are their ranks, each from 0 to 1. An observation counts for max_age seconds,
    and leaves that window in one of age_buckets steps. Without a segment there are no quantiles.
    """

    def __init__(
        self,
        *args: object,
        quantiles: Iterable[float] = (0.5, 0.9, 0.99),
        max_age: float | timedelta = 600,
        age_buckets: int = 5,
        **kwargs: object,
    ) -> None:
        try:
            ranks = [float(rank) for rank in quantiles]
        except (TypeError, ValueError):
            raise ValueError(f"quantiles is {quantiles!r}, and must be ranks such as [0.5, 0.99]") from None
        if isinstance(max_age, timedelta):
            max_age = max_age.total_seconds()
        for rank in ranks:
            if not 0 <= rank <= 1:
                raise ValueError(f"the quantile {rank} must be from 0 to 1")
        for name, value in (("max_age", max_age), ("age_buckets", age_buckets)):
            if not float(value) >= 0:
                raise ValueError(f"{name} is {value}, and must not be negative")
        # The client's __init__ registers the metric, and _numbers passes these on.
        self._shmetrics_quantiles = (struct.pack(f"{len(ranks)}d", *ranks), float(max_age), int(age_buckets))
        super().__init__(*args, **kwargs)  # type: ignore[arg-type]
