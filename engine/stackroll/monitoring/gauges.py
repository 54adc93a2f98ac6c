"""Gauges that are worked out for each scrape, and so cost nothing in between."""

from collections.abc import Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily


def gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"stackroll_{name}", meaning, value)


def gauges(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> GaugeMetricFamily:
    """`labels` are separated by spaces, and each key of `values` is a tuple of as many."""
    family = GaugeMetricFamily(f"stackroll_{name}", meaning, labels=labels.split())
    for key, value in sorted(values.items()):
        family.add_metric(key, value)
    return family


def keep_largest(values: dict[Any, float], key: Any, value: float) -> None:
    values[key] = max(values.get(key, 0), value)
