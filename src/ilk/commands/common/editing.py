"""The options that all edits share, and how an edit's result is printed."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from ilk import Collection, Edit, Example, Feedback, options
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import read_texts
from ilk.commands.common.terminal import (
    label_text,
    progress_bar,
    reporting_change,
    say,
    show,
    show_facts,
    show_json,
    show_table,
)
from ilk.errors import plural
from ilk.io import ReadOptions

MAX_LISTED = 50
MAX_HOLDERS = 10


@dataclass(frozen=True)
class EditRunner:
    """Makes an edit with the options that all edits share, and prints its result."""

    dry_run: bool
    against: str | None
    against_text: tuple[str, ...]
    refit: bool
    as_json: bool

    def __call__(
        self, collection: Collection, edit: Callable[..., Edit], *rows: Any, **values: Any
    ) -> None:
        read = ReadOptions(self.against_text)
        against = None if self.against is None else read_texts(self.against, read)
        with progress_bar() as progress:
            result = edit(
                *rows,
                **values,
                dry_run=self.dry_run,
                against=against,
                refit=self.refit,
                progress=progress,
            )
        with reporting_change(stored=not self.dry_run):
            if self.as_json:
                show_json(result.to_dict(collection.multi_label, self.dry_run))
            else:
                _show(result, self.dry_run)
        if holders := result.still_held_by:
            more = f" and {len(holders) - MAX_HOLDERS} more" if len(holders) > MAX_HOLDERS else ""
            say(f"Warning: the text is still held by {', '.join(holders[:MAX_HOLDERS])}{more}")


editing = flags.bundle(
    "run_edit",
    EditRunner,
    dry_run=flags.flag(options.DRY_RUN),
    against=flags.flag(options.AGAINST, metavar="FILE"),
    against_text=click.option(
        "--against-text", metavar="COL", multiple=True, help="That file's text column."
    ),
    refit=flags.flag(options.REFIT),
    as_json=lambda command: command,  # every command has that flag already
)


def _row(old: Example | None, new: Example | None) -> tuple[str, str, str, str]:
    both = [example for example in (old, new) if example]
    labels = " -> ".join(dict.fromkeys(label_text(list(example.labels)) for example in both))
    text = " -> ".join(dict.fromkeys(example.text for example in both))
    if old and new and old.metadata != new.metadata:
        keys = {**old.metadata, **new.metadata}
        changed = [key for key in keys if old.metadata.get(key) != new.metadata.get(key)]
        text += f"  (metadata changed: {', '.join(changed)})"
    sign = "+" if old is None else "-" if new is None else "~"
    return sign, both[0].id or "", labels, text


def _show_pairs(pairs: Sequence[tuple[Example | None, Example | None]]) -> None:
    if pairs:
        show_table(("", "id", "label", "text"), itertools.starmap(_row, pairs[:MAX_LISTED]))
    if len(pairs) > MAX_LISTED:
        show(f"... and {len(pairs) - MAX_LISTED:,} more; --json lists them all.")


def _show(result: Edit, dry_run: bool) -> None:
    _show_pairs(result.difference)
    if result.reverted:
        show(f"Of these, {len(result.reverted):,} revert corrections that the file lacks:")
        _show_pairs(result.reverted)
    for each in result.new_labels[:MAX_LISTED]:
        show(f"New label: {each}.")
    summary = "{:,} added, {:,} replaced, {:,} removed".format(*result.counts)
    if result.refitted:
        summary += ", and a refit"
    show(f"Dry run: {summary}." if dry_run else f"{summary}; now at revision {result.revision}.")
    if isinstance(result, Feedback):
        _show_feedback(result)
    if result.flips is not None:
        show(f"{plural(len(result.flips), 'answer')} would flip.")
    if result.flips:
        rows = ((label_text(f.before), label_text(f.after), f.text) for f in result.flips)
        show_table(("before", "after", "text"), rows)


def _show_feedback(result: Feedback) -> None:
    held = f" ({result.held_out:,} held out to calibrate on)" if result.held_out else ""
    counts = f"{plural(result.mistakes, 'mistake')}{held}, {plural(result.checked, 'check')}"
    show_facts(
        [("decisions", f"{result.decisions:,}: {counts}"), *views.quality_facts(result.quality)]
    )


def _scope(where: flags.Where, all_copies: bool) -> flags.Where:
    if where and all_copies:
        raise click.UsageError("Give --where or --all-copies, not both.")
    return {} if all_copies else where


separator = click.option(
    "--multi-label", metavar="SEP", help="LABEL is several labels, joined by SEP."
)
scope = flags.bundle(
    "where",
    _scope,
    where=flags.where,
    all_copies=click.option(
        "--all-copies", is_flag=True, help="Change a text's copies even if their metadata differ."
    ),
)
