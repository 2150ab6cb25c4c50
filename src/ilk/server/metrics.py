"""Prometheus metrics, summed over the workers. They hold names and labels, never texts."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from ilk import Prediction, Quality

MEDIA_TYPE = prometheus.CONTENT_TYPE_PLAIN_0_0_4
MAX_LABELS = 200  # of one collection in one worker; later ones are counted under the label ""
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
        answers = prometheus.Counter(
            "ilk_answers_total", "Labels given", ["collection", "label"], registry=registry
        )
        self._answers = functools.cache(answers.labels)
        self._labels: dict[str, set[str]] = defaultdict(set)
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
        counted = self._labels[collection]
        for label, count in Counter(_labels_of(predictions)).items():
            if len(counted) < MAX_LABELS:
                counted.add(label)
            self._answers(collection, label if label in counted else "").inc(count)

    def render(self, revisions: Mapping[str, int], qualities: Mapping[str, Quality]) -> bytes:
        """Both come from the store, so they follow other processes' edits too."""
        now = GaugeMetricFamily(
            "ilk_collection_revision", "It rises by one with each edit", labels=["collection"]
        )
        for name, revision in revisions.items():
            now.add_metric([name], revision)
        scrape = _Scrape([*self._registry.collect(), now, *_quality_gauges(qualities)])
        return prometheus.generate_latest(scrape)


def _labels_of(predictions: Sequence[Prediction]) -> Iterator[str]:
    for each in predictions:
        if isinstance(each.label, list):
            yield from each.label
        elif each.label is not None:
            yield each.label


def _quality_gauges(qualities: Mapping[str, Quality]) -> Iterator[GaugeMetricFamily]:
    checked = GaugeMetricFamily(
        "ilk_checked_texts", "The latest checks, which the figures rest on", labels=["collection"]
    )
    for name, quality in qualities.items():
        checked.add_metric([name], quality.checked)
    yield checked
    for figure, meaning in (
        ("precision", "answers were right"),
        ("answered", "texts were answered"),
    ):
        gauge = GaugeMetricFamily(
            f"ilk_checked_{figure}_ratio",
            f"Among the latest checks, how many {meaning}; low and high bound a 95% interval",
            labels=["collection", "estimate"],
        )
        for name, quality in qualities.items():
            for estimate in ("value", "low", "high") if (share := getattr(quality, figure)) else ():
                gauge.add_metric([name, estimate], getattr(share, estimate))
        yield gauge


@dataclass(frozen=True)
class _Scrape:
    metrics: list[prometheus.Metric]

    def collect(self) -> list[prometheus.Metric]:
        return self.metrics
