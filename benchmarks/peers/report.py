"""The results as Markdown: a headline table, then each set's figures, targets and losses."""

import operator
import statistics

from contenders import INTENT_SETS, LONG_SETS, SETS

# Key: heading, format, and whether more is better.
COLUMNS = {
    "accuracy": ("accuracy", "{:.1%}", True),
    "auroc": ("out-of-scope AUROC", "{:.1%}", True),
    "texts_per_s": ("texts/s", "{:,.0f}", True),
    "p50_ms": ("p50 ms", "{:.3f}", False),
    "p99_ms": ("p99 ms", "{:.3f}", False),
    "start_s": ("start-up s", "{:.2f}", False),
    "build_s": ("build s", "{:.1f}", False),
    "memory_mb": ("memory MB", "{:,.0f}", False),
    "install_mb": ("install MB", "{:,.0f}", False),
}

# Contender, measure, rival and bound. Rates are compared as ratios, and shares in points.
FASTEST = "fastest transformer peer"
MOST_ACCURATE = "most accurate peer"
RATIOS = ("texts_per_s", "p50_ms", "build_s")
INTENT_TARGETS = [
    ("ilk", "texts_per_s", FASTEST, ">=", 5),
    ("ilk", "p50_ms", FASTEST, "<=", 0.2),
    ("ilk", "accuracy", "ilk-no-fast-lane", ">=", -0.2),
    ("ilk", "out_of_scope_recall", "ilk-no-fast-lane", ">=", -1),
    ("ilk-no-fast-lane", "texts_per_s", FASTEST, ">=", 1.3),
    ("ilk-fast", "accuracy", "model2vec", ">", 0),
    ("ilk-fast", "accuracy", "fasttext", ">", 0),
    ("ilk-fast", "texts_per_s", "fasttext", ">=", 1),
    ("ilk-fast", "texts_per_s", "model2vec", None, None),
]
MOST_ACCURATE_TARGET = ("ilk", "accuracy", MOST_ACCURATE, ">", 0)
LONG_TARGETS = [("ilk", "build_s", FASTEST, "<=", 0.5), MOST_ACCURATE_TARGET]
TARGETS = {
    **dict.fromkeys(INTENT_SETS, INTENT_TARGETS),
    **dict.fromkeys(LONG_SETS, (("ilk", "texts_per_s", FASTEST, ">=", 4), *LONG_TARGETS)),
    "bbc_news": [("ilk", "texts_per_s", FASTEST, ">=", 10), *LONG_TARGETS],
}
HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt}

HEADLINE = [
    "",
    "Words a text",
    "Accuracy",
    "Most accurate peer",
    "TF-IDF SVM",
    "Texts a second",
    "Times the fastest transformer peer",
    "On the fast lane",
    "Build, s",
    "That peer's build, s",
]
AVERAGED = [name for name in SETS if name.startswith("nlbse_")]  # Published as one mean.


def runs_by_set(runs):
    """The run that measured each set, with the standard sets first and in their order."""
    found = {name: run for run in runs for name in run["sets"]}
    return {name: found[name] for name in [*SETS, *found] if name in found}


def is_stale(run, runs):
    """Whether it measured another version of ilk, or other hardware, than the latest run."""
    return any(run[fact] != runs[-1][fact] for fact in ("source", "hardware"))


def set_title(name, runs):
    stale = is_stale(runs_by_set(runs)[name], runs)
    return name.replace(":train_", ", ").replace("shot", "-shot") + (" (stale)" if stale else "")


def measured(run, name):
    """The contenders that finished on a set, with everything that is known about each."""
    rows = run["sets"][name]["rows"].items()
    return {key: run["contenders"][key] | row for key, row in rows if "error" not in row}


def with_rivals(rows):
    """The rows, and under two more keys the peers to beat. Those are empty if there are none."""
    peers = [row for row in rows.values() if row["family"] != "ilk"]
    transformers = [row for row in peers if row["family"] == "transformer"]
    return rows | {
        FASTEST: max(transformers, key=lambda row: row["texts_per_s"], default={}),
        MOST_ACCURATE: max(peers, key=lambda row: row["accuracy"], default={}),
    }


def ratios(rows):
    """ilk's figures divided by the fastest transformer peer's, if both took part."""
    ours, theirs = rows.get("ilk"), with_rivals(rows)[FASTEST]
    if not (ours and theirs):
        return {}
    return {"against": theirs["title"]} | {name: ours[name] / theirs[name] for name in RATIOS}


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def cell(row, column):
    return COLUMNS[column][1].format(row[column]) if column in row else ""


def figures(rows):
    lines = []
    for row in rows.values():
        title = row["title"] + (f" (sample of {row['scored_texts']})" if row["sampled"] else "")
        cells = {column: cell(row, column) for column in COLUMNS}
        if trainer := row.get("build_environment"):
            cells["install_mb"] += f" ({cell(trainer, 'install_mb')} to train)"
        if len(rates := row.get("texts_per_s_each", [])) > 1:
            cells["texts_per_s"] += f" (±{(max(rates) - min(rates)) / 2 / row['texts_per_s']:.0%})"
        share = row.get("fast_lane_share")
        lanes = "" if share is None else f"{share:.0%} / {1 - share:.0%}"
        lines.append([title, *cells.values(), lanes])
    return table(["", *(heading for heading, _, _ in COLUMNS.values()), "fast lane / blend"], lines)


def targets(name, rows):
    rows, lines = with_rivals(rows), []
    for key, measure, rival, relation, bound in TARGETS.get(name, [MOST_ACCURATE_TARGET]):
        ours, theirs = rows.get(key, {}), rows.get(rival, {})
        if measure not in ours or measure not in theirs:
            continue
        if measure in RATIOS:
            value, shown = ours[measure] / theirs[measure], "{:.2f}x"
        else:
            value, shown = round(100 * (ours[measure] - theirs[measure]), 9), "{:+.2f} points"
        verdict = ["", ""]
        if relation:
            met = HOLDS[relation](value, bound)
            verdict = [f"{relation} {shown.format(bound)}", "met" if met else "MISSED"]
        heading = COLUMNS[measure][0] if measure in COLUMNS else "out-of-scope recall"
        lines.append([ours["title"], heading, theirs["title"], shown.format(value), *verdict])
    return table(["", "measure", "against", "result", "target", ""], lines) if lines else ""


def losses(rows):
    """The measures on which the best peer beats ilk at its defaults."""
    peers = [row for row in rows.values() if row["family"] != "ilk"]
    found = []
    for column, (heading, _, more_is_better) in COLUMNS.items():
        if column in rows.get("ilk", {}):
            best = (max if more_is_better else min)([rows["ilk"], *peers], key=lambda r: r[column])
            if best is not rows["ilk"]:
                found.append(f"{heading} ({best['title']}, {cell(best, column)})")
    return f"ilk at its defaults loses on: {'; '.join(found)}." if found else ""


def headline(runs):
    """ilk at its defaults on every set, for the README."""
    lines = []
    for name, run in runs_by_set(runs).items():
        facts, rows = run["sets"][name], with_rivals(measured(run, name))
        if ours := rows.get("ilk"):
            sampled = f" (sample of {ours['scored_texts']})" if ours["sampled"] else ""
            cells = [
                set_title(name, runs) + sampled,
                f"{facts['median_words']:,.0f}",
                *(
                    cell(rows.get(key, {}), "accuracy")
                    for key in ("ilk", MOST_ACCURATE, "tfidf-svm")
                ),
                cell(ours, "texts_per_s"),
                f"{facts['ratios']['texts_per_s']:.1f}" if facts["ratios"] else "",
                f"{ours['fast_lane_share']:.0%}",
                *(cell(rows[key], "build_s") for key in ("ilk", FASTEST)),
            ]
            lines.append(cells)
    return table(HEADLINE, lines) if lines else ""


def mean_accuracies(run):
    """Of each contender that finished all the averaged sets in this one run."""
    if not run["sets"].keys() >= set(AVERAGED):
        return ""
    sets = [measured(run, name) for name in AVERAGED]
    means = [
        f"{facts['title']} {statistics.mean(rows[key]['accuracy'] for rows in sets):.1%}"
        for key, facts in run["contenders"].items()
        if all(key in rows for rows in sets)
    ]
    return f"Mean accuracy on {', '.join(AVERAGED)}: {'; '.join(means)}."


def provenance(run, runs):
    machine = "{cpu}, {cores} cores, {system}, Python {python}".format(**run["hardware"])
    peers = [each["title"] for each in run["contenders"].values() if each["family"] != "ilk"]
    parts = [f"Run of {run['date']} on {machine}.", f"Peers: {', '.join(peers) or 'none'}."]
    if len(runs) > 1:
        parts.append(f"Sets: {', '.join(run['sets'])}.")
    if is_stale(run, runs):
        parts.append("Stale: the latest run has another version of ilk, or other hardware.")
    parts += [f"{key} is unavailable: {why}" for key, why in run["unavailable"].items()]
    return " ".join(parts)


def markdown(runs):
    parts = [headline(runs), *map(mean_accuracies, runs), *(provenance(run, runs) for run in runs)]
    for name, run in runs_by_set(runs).items():
        rows, outcomes = measured(run, name), run["sets"][name]["rows"]
        parts += [f"### {set_title(name, runs)}", figures(rows), targets(name, rows), losses(rows)]
        parts += [
            f"{key} failed: {row['error']}" for key, row in outcomes.items() if key not in rows
        ]
    return "\n\n".join(filter(None, parts))
