"""Results that several commands show to a person."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from ilk import (
    Info,
    Neighbor,
    Prediction,
    Quality,
    Rejection,
    SearchResult,
    Share,
    Summary,
    TrafficReport,
)
from ilk.commands.common.terminal import (
    ROWS_THAT_SET_WIDTHS,
    label_text,
    show,
    show_facts,
    show_json,
    show_table,
)
from ilk.errors import plural
from ilk.records import Metric
from ilk.reports.numbers import decimal, percent

if TYPE_CHECKING:
    from ilk import Comparison


def _score(neighbor: Neighbor) -> str:
    return decimal(neighbor.similarity if neighbor.distance is None else neighbor.distance)


def _prediction_rows(prediction: Prediction, top: int) -> Iterator[tuple[str, str, str]]:
    label = label_text(prediction.label)
    if prediction.rejected:
        nearest = f"; best {prediction.best}" if prediction.best else ""
        label = f"none of these ({prediction.reason}{nearest})"
    if prediction.from_fallback:
        label = f"{'none of these' if prediction.rejected else label} (fallback)"
    is_unscored = prediction.reason in ("unfamiliar", "out_of_scope") or prediction.from_fallback
    probability = None if is_unscored else prediction.probability
    yield label, decimal(probability), prediction.text
    for other, other_probability in list(prediction.top(top).items())[1:] if top else []:
        yield f"  or {other}", decimal(other_probability), ""
    for passage in prediction.passages or ():
        own = "none of these" if passage.label is None else label_text(passage.label)
        probability = None if passage.label is None else passage.probability
        yield f"  passage: {own}", decimal(probability), f"  {passage.text}"
    for neighbor in prediction.neighbors or ():
        measure = "similarity" if neighbor.distance is None else "distance"
        detail = f"  {measure} {_score(neighbor)}, id {neighbor.id}: {neighbor.text}"
        yield f"  near {label_text(neighbor.label)}", "", detail


def show_predictions(batches: Iterable[Iterable[Prediction]], top: int = 0) -> None:
    """One table. Its widths come from the first batch, so that no answer waits for a later one."""
    tables = ([row for each in batch for row in _prediction_rows(each, top)] for batch in batches)
    first = next(tables, [])
    rows = itertools.chain(first, itertools.chain.from_iterable(tables))
    show_table(("label", "probability", "text"), rows, min(len(first), ROWS_THAT_SET_WIDTHS))


def show_search(results: Sequence[SearchResult], metric: Metric) -> None:
    for place, result in enumerate(results):
        if len(results) > 1:
            if place:
                show()
            show(result.text)
        if not result.neighbors:
            show("No neighbors.")
            continue
        show_table(
            ("similarity" if metric == "cosine" else "distance", "id", "label", "text"),
            ((_score(n), n.id, label_text(n.label), n.text) for n in result.neighbors),
        )


def show_comparison(result: "Comparison") -> None:
    from ilk.reports.tables import method_table

    show_table(*method_table(result))
    show()
    for line in (f"{result.texts:,} test texts: {result.split}.", result.verdict, *result.remarks):
        show(line)


def _rejection_facts(rule: Rejection) -> Iterator[tuple[str, str]]:
    threshold = "none" if rule.threshold is None else decimal(rule.threshold)
    yield "threshold", f"{threshold}: {rule.explanation}"
    if rule.precision is not None:
        aim, sure = percent(rule.precision), percent(rule.certified_precision)
        target = f"aiming at a precision of {aim}; at least {sure} with a confidence of 90%"
        yield "least probability", f"{decimal(rule.min_probability)}, {target}"
    elif rule.min_probability:
        yield "least probability", f"{decimal(rule.min_probability)}, set by hand"
    for cost in rule.recalls:
        caught = f"{percent(cost.recall)} of {plural(cost.texts, 'held-out text')}"
        share, precision = percent(cost.share), percent(cost.precision)
        price = f"{share} of all texts get it, at a precision of {precision}"
        yield f"recall of {cost.label}", f"{caught}; {price}"


def show_rejection(rule: Rejection, as_json: bool) -> None:
    if as_json:
        show_json(rule)
        return
    show_facts(_rejection_facts(rule))
    if rule.kept is None:
        return
    cut = "min_probability" if rule.min_probability else "threshold"
    row_of = attrgetter(cut, "kept", "accuracy_when_kept", "out_of_scope_recall")
    chosen, title = row_of(rule), "least probability" if rule.min_probability else "threshold"
    show()
    show_table(
        (title, "kept", "accuracy when kept", "out of scope rejected", ""),
        (
            (decimal(point[0]), *map(percent, point[1:]), "<- now" if point == chosen else "")
            for point in sorted({chosen, *map(row_of, rule.trade_off)}, key=lambda p: p[1] or 0)
        ),
    )


def _share(share: Share) -> str:
    return f"{percent(share.value)} (95% interval {percent(share.low)} to {percent(share.high)})"


def quality_facts(quality: Quality) -> Iterator[tuple[str, str]]:
    if quality.answered:
        basis = f"{plural(quality.checked, 'checked text')} since {quality.since}"
        yield "answered", f"{_share(quality.answered)}, of {basis}"
    if quality.precision:
        yield (
            "precision",
            f"{_share(quality.precision)}, of {plural(quality.precision.total, 'answer')}",
        )


def show_labels(summary: Summary) -> None:
    rows = ((f"{count:,}", label) for label, count in summary.labels.items())
    show_table(("examples", "label"), rows)


def traffic_facts(traffic: TrafficReport | None) -> Iterator[tuple[str, str]]:
    if traffic is None:
        return
    use = f"{traffic.guessed:,} guessed labels teach the heads"
    if traffic.unused_because:
        use = f"no label is guessed, since {traffic.unused_because}"
    yield "traffic", f"{traffic.texts:,} texts, {percent(traffic.rejected)} rejected; {use}"
    if traffic.accuracy_after is not None:
        before, after = percent(traffic.accuracy_before), percent(traffic.accuracy_after)
        on = plural(traffic.held_out, "held-out example")
        yield "accuracy", f"{before} without the guesses and {after} with them, on {on}"
    elif traffic.guessed:
        yield "accuracy", "not measured, since no example can be held out"


def show_info(info: Info, as_json: bool) -> None:
    if as_json:
        show_json(info)
        return
    lane, fresh = info.fast_lane, info.freshness
    examples = f"{info.examples:,}"
    if info.distinct_texts != info.examples:
        examples += f", {info.distinct_texts:,} distinct"
    if info.unlabelled:
        examples += f", {info.unlabelled:,} without a label"
    labels = f"{len(info.labels):,}" + (", several a text" if info.multi_label else "")
    if info.none_of_these:
        examples += f', {info.none_of_these:,} of "none of these"'
    fitted = f"{fresh.fitted_at}, at revision {fresh.fitted_revision}"
    if fresh.changed_texts:
        due = f"a refit follows in {fresh.changes_until_refit:,} more"
        fitted += f"; {plural(fresh.changed_texts, 'text')} changed since, "
        fitted += due if fresh.changes_until_refit else "a refit is due"
    share = f"expects {percent(lane.share)} of texts" if lane.open else "shut"
    recall = "" if info.index.structure == "exact" else f", recall {percent(info.index.recall)}"
    show_facts(
        [
            ("collection", f"{info.name}, revision {info.revision}"),
            ("examples", examples),
            ("labels", labels + (", closed" if info.labels_closed else "")),
            ("encoder", f"{info.encoder}, {info.dimension} dimensions"),
            ("reading", info.reading.explanation),
            ("index", f"{info.index.structure}{recall}: {info.index.explanation}"),
            *_rejection_facts(info.rejection),
            ("fast lane", f"{share}: {lane.explanation}"),
            *traffic_facts(info.traffic),
            ("fitted", fitted),
            *quality_facts(info.quality),
        ]
    )
