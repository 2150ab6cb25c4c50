"""What `info` and `list` say about a collection."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from ilk.classifiers.calibration import OperatingPoint, RecallCost, ThresholdSource
from ilk.classifiers.thresholds import min_texts_for
from ilk.config import Entry, RejectionPolicy
from ilk.errors import quote
from ilk.model.fitted import TrafficReport
from ilk.model.snapshot import Snapshot
from ilk.pipelines.quality import Quality
from ilk.records import NONE
from ilk.storage import ExampleTable


@dataclass(frozen=True)
class Summary:
    name: str
    examples: int
    labels: dict[str, int]
    """Examples per label, the largest first."""
    labels_closed: bool
    """An edit that would create a label is refused."""
    unlabelled: int
    none_of_these: int
    """The examples that teach what to reject."""
    multi_label: bool
    separator: str | None
    """What joins several labels in this collection's files."""
    group: str | None
    """The metadata key whose values stay together in a fold."""
    encoder: str
    revision: int


@dataclass(frozen=True)
class Rejection:
    """When `blend` answers "none of these", and what that costs on the texts it was set on."""

    threshold: float | None
    """None when nothing is rejected as unfamiliar."""
    source: ThresholdSource
    calibrated: bool
    explanation: str
    texts: int
    keep: float | None
    precision: float | None
    certified_precision: float | None
    """With a confidence of 90%, on traffic that resembles the texts that it was set on."""
    min_probability: float | None
    kept: float | None
    accuracy_when_kept: float | None
    out_of_scope_recall: float | None
    trade_off: tuple[OperatingPoint, ...]
    """Over the least probability if there is one, else over the threshold."""
    recalls: tuple[RecallCost, ...]


@dataclass(frozen=True)
class FastLane:
    open: bool
    share: float
    """Of in-scope texts, as measured on held-out traffic or examples."""
    explanation: str


@dataclass(frozen=True)
class Freshness:
    fit: str
    """As answers name it."""
    fitted_at: str
    fitted_revision: int
    changed_texts: int
    """Since the fit. They count already; a refit also teaches them to the trained models."""
    changes_until_refit: int


@dataclass(frozen=True)
class Index:
    structure: Literal["exact", "ivf"]
    recall: float
    """Of the ten nearest examples, the share that a search finds, as measured at the last fit."""
    explanation: str


@dataclass(frozen=True)
class Reading:
    """How texts are preprocessed, examples and queries alike."""

    clean: bool
    template: tuple[str, ...] | None
    """If the examples are lines from a template, its words. They and numbers are left out."""
    explanation: str


@dataclass(frozen=True)
class Info(Summary):
    distinct_texts: int
    dimension: int
    max_tokens: int | None
    """The token budget. With None, the encoder reads a text whole."""
    reading: Reading
    index: Index
    rejection: Rejection
    fast_lane: FastLane
    freshness: Freshness
    traffic: TrafficReport | None
    quality: Quality


def summarize(entry: Entry, table: ExampleTable) -> Summary:
    label_sets, sizes = table.label_sets(), Counter[str]()
    for labels, count in label_sets:
        sizes.update(dict.fromkeys(labels, count))
    none_of_these = sizes.pop(NONE, 0)
    return Summary(
        name=entry.name,
        examples=sum(count for _, count in label_sets),
        labels=dict(sorted(sizes.items(), key=lambda item: (-item[1], item[0]))),
        labels_closed=entry.labels_closed,
        unlabelled=sum(count for labels, count in label_sets if not labels),
        none_of_these=none_of_these,
        multi_label=entry.settings.multi_label,
        separator=entry.settings.separator,
        group=entry.settings.group,
        encoder=entry.encoder.name,
        revision=entry.revision,
    )


def describe(snapshot: Snapshot, summary: Summary, quality: Quality) -> Info:
    entry = snapshot.entry
    return Info(
        **vars(summary),
        distinct_texts=int(snapshot.points.present.sum()),
        dimension=snapshot.points.index.dimension,
        max_tokens=entry.encoder.preprocessing.max_tokens,
        reading=_reading(entry),
        index=_index(snapshot),
        rejection=rejection(snapshot),
        fast_lane=_fast_lane(snapshot),
        traffic=snapshot.model.traffic,
        quality=quality,
        freshness=Freshness(
            snapshot.fit_id,
            entry.fitted_at,
            entry.fitted_revision,
            len(snapshot.live.changed),
            snapshot.changes_until_refit,
        ),
    )


def _reading(entry: Entry) -> Reading:
    steps = entry.encoder.preprocessing
    how = "cleaned" if steps.clean else "as typed"
    if steps.template is not None:
        how += ", without numbers" + "".join(f", {quote(word)}" for word in steps.template)
    if steps.max_tokens is None:
        how += "; the encoder reads all tokens"
    else:
        why = "as held-out examples allow" if entry.settings.max_tokens == "auto" else "as asked"
        how += f"; the encoder reads the first {steps.max_tokens} tokens, {why}"
    if not (steps.clean or entry.settings.raw or entry.encoder.is_precomputed):
        how += "; `reembed` turns on cleaning and a token budget"
    return Reading(steps.clean, steps.template, how)


def _index(snapshot: Snapshot) -> Index:
    if (ivf := snapshot.model.segment.ivf) is None:
        return Index("exact", 1.0, "every example is compared")
    how = f"{ivf.nprobe:,} of {ivf.codes.nlist:,} lists of 4-bit codes, re-ranked exactly"
    return Index("ivf", ivf.recall, how)


def rejection(snapshot: Snapshot) -> Rejection:
    rule, policy = snapshot.model.calibration, snapshot.entry.settings.policy
    cost = rule.cost or OperatingPoint(None, None, None, None)
    return Rejection(
        threshold=rule.threshold if math.isfinite(rule.threshold) else None,
        source=rule.source,
        calibrated=rule.source in ("folds", "sample"),
        explanation=_explain(rule.source, rule.texts, policy),
        texts=rule.texts,
        keep=None if policy.balance or policy.threshold is not None else policy.keep,
        precision=policy.precision,
        min_probability=rule.min_probability or None,
        kept=cost.kept,
        accuracy_when_kept=cost.accuracy_when_kept,
        out_of_scope_recall=cost.out_of_scope_recall,
        trade_off=rule.trade_off,
        recalls=rule.recalls,
        certified_precision=rule.certified_precision,
    )


def _explain(source: ThresholdSource, texts: int, policy: RejectionPolicy) -> str:
    if source == "hand":
        return "set by hand"
    if source == "encoder":
        return (
            f"too few examples to calibrate on ({texts} could be held out, and keeping "
            f"{policy.keep:g} needs {min_texts_for(policy.keep)}), so the threshold is the "
            "encoder's own, on the cosine with the nearest example"
        )
    basis = f"{texts:,} {'held-out examples' if source == 'folds' else 'texts of your sample'}"
    if policy.balance:
        return f"set to best tell {basis} from your out-of-scope texts"
    return f"set to keep {100 * policy.keep:g}% of texts that resemble {basis}"


def _fast_lane(snapshot: Snapshot) -> FastLane:
    lane = snapshot.model.lane
    if lane.gate is None:
        return FastLane(open=False, share=0.0, explanation=lane.shut_because)
    explanation = f"its expected loss is {100 * lane.gate.loss:.2f} points on held-out texts"
    return FastLane(open=True, share=lane.gate.share, explanation=explanation)
