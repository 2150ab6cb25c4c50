"""What unlabelled traffic says about a collection: missing labels, what to label next, drift."""

import heapq
import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from ilk import validation
from ilk.arrays import Floats, Ints, Mask, unit
from ilk.classifiers.calibration import KEPT, OUT_OF_SCOPE
from ilk.classifiers.clustering import MAX_PAIRED, cluster, representatives
from ilk.classifiers.methods import Method
from ilk.classifiers.token_features import plain_tfidf
from ilk.encoders import TokenBatch
from ilk.errors import InputError
from ilk.model.label_counts import distinct
from ilk.model.predict import answer
from ilk.model.snapshot import Snapshot
from ilk.options import COUNT, SAMPLE
from ilk.parallel import serial_blas, slices
from ilk.pipelines.discover.drift import drift, threshold_keeping
from ilk.pipelines.discover.findings import Candidate, Cluster, Discovery
from ilk.pipelines.discover.keywords import Keywords
from ilk.records import Progress, no_progress
from ilk.runtime.handle import Handle
from ilk.runtime.query import BATCH
from ilk.storage import embedding_cache

GAP_NEIGHBORS = 5
# A missing label close to a known one is mostly kept, but fails a threshold that keeps this share.
BARELY_KEPT = 0.8
# A cluster with this share of rejected texts needs few members, and a small share of the traffic.
REJECTED_SHARE, MIN_MEMBERS, MIN_SHARE = 0.25, 5, 0.001
# Any other needs this many, and this share of an average label's traffic.
LARGE, LARGE_SHARE = 9, 1 / 3
TYPICAL = 3
NAME_WORDS = 2


class DiscoverOptions(TypedDict, total=False):
    count: int
    sample: int
    progress: Progress


@dataclass(frozen=True)
class _Traffic:
    """The distinct texts that are not examples, as `blend` scores them."""

    texts: list[str]
    repeats: Ints
    familiarity: Floats
    probability: Floats
    unit_vectors: Floats
    nearest: Floats
    """The cosines with the nearest examples."""
    best: Ints
    margin: Floats
    rejected: Mask
    is_none: Mask
    """Rejected for being like the examples of "none of these", so there is little left to ask."""
    tokens: TokenBatch


def sample_of(texts: Iterable[str], size: int) -> tuple[list[str], int]:
    """A uniform sample of the texts that are not empty, in one pass, and how many there were."""
    draw, total = random.Random(0).random, itertools.count()
    filled = (text for text, _ in zip(filter(str.strip, texts), total, strict=False))
    return heapq.nsmallest(size, filled, key=lambda _: draw()), next(total)


def discover(
    handle: Handle,
    texts: list[str],
    vectors: Floats | None,
    *,
    count: int = COUNT.default,
    sample: int = SAMPLE.default,
    progress: Progress = no_progress,
) -> Discovery:
    count, sample = validation.as_count(count, "count"), validation.as_count(sample, "sample")
    if count > MAX_PAIRED or not sample:
        raise InputError(f"give a count of at most {MAX_PAIRED:,} and a sample of at least 1")
    chosen, total = sample_of(texts, sample)
    if not chosen:
        raise InputError("there are no texts; give some traffic")
    snapshot, repeats = handle.snapshot(), Counter(chosen)
    keys, texts_seen = distinct(chosen)
    stored = snapshot.locate(keys)
    new = list(itertools.compress(texts_seen, (stored < 0) | ~snapshot.points.labelled[stored]))
    if vectors is None:
        embeddings = embedding_cache.embed(handle.storage, snapshot.encoder, new, progress=progress)
    else:
        embeddings = validation.as_embeddings(texts, vectors)
    with serial_blas():
        traffic = _score(snapshot, new, embeddings.of(new), repeats, progress)
        clusters = list(_clusters(snapshot, traffic))
        label_next = _label_next(snapshot, traffic, count)
    calibration = snapshot.model.calibration
    return Discovery(
        name=snapshot.entry.name,
        revision=snapshot.entry.revision,
        texts=total,
        sampled=len(chosen),
        rejected=int(traffic.repeats[traffic.rejected].sum()),
        drift=drift(calibration, traffic.familiarity, traffic.probability, traffic.repeats),
        clusters=sorted(clusters, key=lambda each: (-each.rejected, -each.size, each.name)),
        label_next=label_next,
    )


def _score(
    snapshot: Snapshot, texts: list[str], vectors: Floats, repeats: Counter[str], progress: Progress
) -> _Traffic:
    points, parts = snapshot.points, []
    batches = slices(len(texts), BATCH, BATCH) or [slice(0, 0)]
    for rows in batches:
        progress("Classifying", rows.start, len(texts))
        answers = answer(snapshot, texts[rows], Method(fast_lane=False), vectors[rows])
        shares = answers.probabilities
        second, first = np.sort(np.pad(shares, ((0, 0), (2, 0))), axis=1)[:, -2:].T
        # If multi-label, two labels can both be likely: the one nearest to 0.5 counts.
        margin = np.abs(2 * shares - 1).min(axis=1) if points.multi_label else first - second
        found = points.index.search(vectors[rows], GAP_NEIGHBORS, "cosine", points.labelled)
        parts.append(
            {
                "familiarity": answers.familiarity,
                "probability": first,
                "nearest": found.similarity,
                "best": answers.best,
                "margin": margin,
                "is_none": answers.reasons == OUT_OF_SCOPE,
                "rejected": answers.reasons != KEPT,
            }
        )
    return _Traffic(
        texts=texts,
        repeats=np.array([repeats[text] for text in texts], int),
        unit_vectors=unit(vectors),
        tokens=TokenBatch.join([snapshot.encoder.tokenize(texts[rows]) for rows in batches]),
        **{name: np.concatenate([part[name] for part in parts]) for name in parts[0]},
    )


def _best(snapshot: Snapshot, column: int) -> str | None:
    return None if snapshot.points.is_unlabelled else snapshot.points.labels[column]


def _cluster_members(snapshot: Snapshot, traffic: _Traffic) -> Iterator[Ints]:
    """Among the rejected texts and the barely kept ones, the clusters that are worth a look."""
    uncertain = traffic.rejected.copy()
    if strict := threshold_keeping(snapshot.model.calibration, BARELY_KEPT):
        uncertain |= traffic.familiarity < strict[0]
    if not len(rows := np.flatnonzero(uncertain & ~traffic.tokens.all_unknown)):
        return
    tfidf, _ = plain_tfidf(traffic.tokens.take(rows), snapshot.encoder.token_embeddings)
    gaps = 1 - traffic.nearest[rows].mean(axis=1)
    numbers = cluster(
        traffic.unit_vectors[rows], tfidf, gaps, snapshot.model.heads.mean_cosine_distance
    )
    total = traffic.repeats.sum()
    large = max(LARGE, LARGE_SHARE * total / len(snapshot.points.labels))
    for number in np.unique(numbers[numbers >= 0]):
        members = rows[numbers == number]
        repeats = traffic.repeats[members]
        unanswered = np.average(traffic.rejected[members], weights=repeats) >= REJECTED_SHARE
        if repeats.sum() >= (max(MIN_MEMBERS, MIN_SHARE * total) if unanswered else large):
            yield members


def _clusters(snapshot: Snapshot, traffic: _Traffic) -> Iterator[Cluster]:
    keywords, taken = Keywords(traffic.texts), set(snapshot.points.labels)
    for members in sorted(_cluster_members(snapshot, traffic), key=len, reverse=True):
        repeats, unit_vectors = traffic.repeats[members], traffic.unit_vectors[members]
        size, rejected = int(repeats.sum()), int(repeats[traffic.rejected[members]].sum())
        order = np.argsort(-unit_vectors @ unit_vectors.mean(axis=0), kind="stable")
        texts = [traffic.texts[row] for row in members[order].tolist()]
        words = keywords.of(texts)
        stem = "_".join(sorted(words[:NAME_WORDS], key=" ".join(texts).lower().find)) or "new"
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(2)))
        taken.add(name := next(name for name in names if name not in taken))
        nearest = _best(snapshot, int(np.bincount(traffic.best[members]).argmax()))
        yield Cluster(name, size, rejected, words, nearest, texts[:TYPICAL], texts)


def _label_next(snapshot: Snapshot, traffic: _Traffic, count: int) -> list[Candidate]:
    rows = np.flatnonzero(~traffic.tokens.all_unknown & ~traffic.is_none)
    # A rejected text goes unanswered however clear its best label is.
    uncertainty = np.where(traffic.rejected, 1, 1 - traffic.margin) * np.sqrt(traffic.repeats)
    weights = uncertainty[rows].astype(np.float32)
    picks = representatives(traffic.unit_vectors[rows], traffic.nearest[rows, 0], weights, count)
    return [
        Candidate(
            traffic.texts[row],
            best := _best(snapshot, traffic.best[row]),
            None if best is None else float(traffic.probability[row]),
            bool(traffic.rejected[row]),
        )
        for row in rows[picks].tolist()
    ]
