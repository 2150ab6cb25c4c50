"""Results as rows of text, for a terminal or a page."""

from collections.abc import Callable

from ilk.pipelines.compare.results import MEASURES, Comparison, MethodResult
from ilk.pipelines.evaluate import Evaluation
from ilk.reports.numbers import decimal, percent

Column = Callable[[MethodResult], str]


def method_table(result: Comparison, full: bool = False) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. A column that says nothing is left out."""

    def span(method: MethodResult) -> str:
        low, high = method.intervals[result.measure]
        return f"{100 * low:.1f} to {100 * high:.1f}"

    def share(name: str) -> Column:
        return lambda method: percent(getattr(method, name))

    def recall(label: str) -> Column:
        return lambda method: percent(method.recalls[label])

    others = {title: share(name) for name, title in MEASURES.items() if name != result.measure}
    rejection = any(method.out_of_scope_recall is not None for method in result.methods)
    columns: dict[str, Column] = {
        "method": lambda method: method.title,
        MEASURES[result.measure]: share(result.measure),
        "95% interval": span,
        **{title.removesuffix(" accuracy"): column for title, column in others.items()},
    }
    if full:
        columns["precision"], columns["recall"] = share("macro_precision"), share("macro_recall")
    columns["ROC AUC"] = lambda method: decimal(method.roc_auc)
    if len(labels := result.methods[0].recalls) == 2:
        columns |= {f"{label}, recall": recall(label) for label in labels}
    if rejection:
        columns["kept"], columns["right if kept"] = share("kept"), share("accuracy_when_kept")
        columns["off-topic rejected"] = share("out_of_scope_recall")
    columns["fit, s"] = lambda method: f"{method.fit_seconds:,.1f}"
    columns["texts/s"] = lambda m: f"{m.texts_per_second:,.0f}" if m.texts_per_second else "-"
    columns["trained"] = lambda method: method.detail or ""
    cells = {title: list(map(column, result.methods)) for title, column in columns.items()}
    cells = {title: column for title, column in cells.items() if set(column) - {"", "-"}}
    return list(cells), list(map(list, zip(*cells.values(), strict=True)))


def evaluation_facts(result: Evaluation) -> list[tuple[str, str]]:
    macro = (result.macro_precision, result.macro_recall, result.macro_f1)
    facts = [
        ("texts", f"{result.texts:,}"),
        ("accuracy", percent(result.accuracy)),
        ("macro precision, recall, F1", ", ".join(map(percent, macro))),
        ("kept", percent(result.kept)),
        ("accuracy when kept", percent(result.accuracy_when_kept)),
        ("calibration error", decimal(result.calibration_error)),
        ("on the fast lane", percent(result.fast_lane_share)),
    ]
    if result.auroc is not None:
        facts.append(("out-of-scope recall", percent(result.out_of_scope_recall)))
        facts.append(("out-of-scope AUROC", percent(result.auroc)))
        facts.append(('right, "none" included', percent(result.accuracy_with_none)))
    return facts
