"""Prometheus metrics, summed over the workers. They name routes and collections, never texts."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from ilk import Prediction

MEDIA_TYPE = prometheus.CONTENT_TYPE_PLAIN_0_0_4
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self, workers: int) -> None:
        self._registry = prometheus.CollectorRegistry()
        registry = self._registry if workers == 1 else None
        if workers == 1:
            prometheus.ProcessCollector(registry=registry)
        else:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        seconds = prometheus.Histogram(
            "ilk_request_duration_seconds",
            "From a request's arrival to its response, waiting included",
            ["route", "status"],
            buckets=SECONDS,
            registry=registry,
        )
        texts = prometheus.Counter(
            "ilk_texts_total",
            "Texts classified, by outcome: labelled, or the reason for rejection",
            ["collection", "outcome"],
            registry=registry,
        )
        on_fast_lane = prometheus.Counter(
            "ilk_fast_lane_texts_total",
            "Texts that the fast lane answered",
            ["collection"],
            registry=registry,
        )
        self._seconds = functools.cache(seconds.labels)
        self._texts, self._on_fast_lane = (
            functools.cache(texts.labels),
            functools.cache(on_fast_lane.labels),
        )

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._seconds(route, status).observe(seconds)

    def classified(self, collection: str, predictions: Sequence[Prediction]) -> None:
        for reason, count in Counter(each.reason for each in predictions).items():
            self._texts(collection, reason or "labelled").inc(count)
        self._on_fast_lane(collection).inc(sum(each.on_fast_lane for each in predictions))

    def render(self, revisions: Mapping[str, int]) -> bytes:
        """`revisions` come from the store, so they follow other processes' edits too."""
        now = GaugeMetricFamily(
            "ilk_collection_revision", "It rises by one with each edit", labels=["collection"]
        )
        for name, revision in revisions.items():
            now.add_metric([name], revision)
        return prometheus.generate_latest(_Scrape([*self._registry.collect(), now]))


@dataclass(frozen=True)
class _Scrape:
    metrics: list[prometheus.Metric]

    def collect(self) -> list[prometheus.Metric]:
        return self.metrics
