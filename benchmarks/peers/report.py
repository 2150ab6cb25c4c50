"""The results as Markdown: a table for each data set, ilk's targets, and where ilk loses."""

import operator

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
RATIOS = ("texts_per_s", "p50_ms")
TARGETS = [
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
HOLDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt}


def measured(results, name):
    """The contenders that finished on a set, with everything that is known about each."""
    rows = results["sets"][name].items()
    return {key: results["contenders"][key] | row for key, row in rows if "error" not in row}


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
        share = row.get("fast_lane_share")
        lanes = "" if share is None else f"{share:.0%} / {1 - share:.0%}"
        lines.append([title, *cells.values(), lanes])
    return table(["", *(heading for heading, _, _ in COLUMNS.values()), "fast lane / blend"], lines)


def targets(rows):
    peers = [row for row in rows.values() if row["family"] == "transformer"]
    rows = rows | {FASTEST: max(peers, key=lambda row: row["texts_per_s"], default={})}
    lines = []
    for key, measure, rival, relation, bound in TARGETS:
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


def markdown(results):
    parts = ["{cpu}, {cores} cores, {system}, Python {python}.".format(**results["hardware"])]
    parts += [f"{key} is unavailable: {why}" for key, why in results["unavailable"].items()]
    for name, outcomes in results["sets"].items():
        rows = measured(results, name)
        parts += [f"### {name}", figures(rows), targets(rows), losses(rows)]
        parts += [
            f"{key} failed: {row['error']}" for key, row in outcomes.items() if key not in rows
        ]
    return "\n\n".join(filter(None, parts))
