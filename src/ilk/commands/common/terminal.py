"""Printing. Whatever a user's text holds, it stays text here: no markup, no escape sequences."""

import itertools
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from time import monotonic
from typing import Any, TextIO

import click
from rich.cells import cell_len, set_cell_size

from ilk.commands.common.time_left import TimeLeft, duration
from ilk.errors import InputError
from ilk.io.cells import CONTROL_CODES
from ilk.records import Label, Progress, fields_of, no_progress

ROWS_THAT_SET_WIDTHS = 200
_NUMBER = re.compile(r"-|[-+]?[\d,.]+%?")


def safe(text: str) -> str:
    """One line that the terminal can encode and will not act on."""
    text = CONTROL_CODES.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    encoding = sys.stdout.encoding or "utf-8"
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)


def show(line: str = "") -> None:
    sys.stdout.write(safe(line) + "\n")


def say(line: str) -> None:
    """Progress, warnings and errors go to standard error. If that fails, the work goes on."""
    try:
        sys.stderr.write(safe(line) + "\n")
        sys.stderr.flush()
    except OSError:
        discard_output(sys.stderr)


def discard_output(stream: TextIO) -> None:
    """Give up on a stream that failed. Python would flush it again at exit, and fail the run."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


@contextmanager
def reporting_change(stored: bool = True) -> Iterator[None]:
    """Print a change's result in this block: once it is `stored`, an error in printing only warns.

    A script that saw the command fail would make the change again.
    """
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if not stored:
            raise
        discard_output(sys.stdout)
        say(f"Warning: cannot print the result ({error.strerror}); the change is stored")


_to_json = json.JSONEncoder(default=fields_of).encode


def show_json(value: Any) -> None:
    sys.stdout.write(_to_json(value) + "\n")


def label_text(label: Label) -> str:
    return (", ".join(label) if isinstance(label, list) else label) or "-"


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], measured: int = ROWS_THAT_SET_WIDTHS
) -> None:
    """Streams its rows; the first `measured` set the widths.

    On a terminal the last column is cut to fit.
    """
    cells = ([safe(cell) for cell in row] for row in rows)
    first = list(itertools.islice(cells, measured))
    columns = list(zip(header, *first, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    numeric = [all(_NUMBER.fullmatch(cell) for cell in column[1:] if cell) for column in columns]
    max_width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    max_width = max(max_width, sum(widths[:-1]) + 2 * len(widths) + 20)

    def line(row: Sequence[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        parts = zip(row, gaps, numeric, strict=True)
        text = "  ".join(gap + cell if right else cell + gap for cell, gap, right in parts).rstrip()
        return text if cell_len(text) <= max_width else set_cell_size(text, max_width - 3) + "..."

    if any(header):
        click.secho(line(header), bold=True)
    for row in itertools.chain(first, cells):
        sys.stdout.write(line(row) + "\n")


def show_facts(facts: Iterable[tuple[str, str]]) -> None:
    facts = list(facts)
    width = max(len(name) for name, _ in facts)
    for name, value in facts:
        show(f"{name:{width}}  {value}")


def confirm(question: str, refusal: str) -> None:
    """Ask a person; a script must have passed --yes."""
    if not sys.stdin.isatty():
        raise InputError(refusal)
    click.confirm(safe(question), abort=True, err=True)


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Progress]:
    """Says how long a long stage will take. Then a terminal has a bar, and a log occasional lines.

    A total of 0 is unknown.
    """
    if not wanted:
        yield no_progress
        return
    on_terminal = sys.stderr.isatty()
    time_left, lock = TimeLeft(say, monotonic, repeat=not on_terminal), threading.Lock()
    with _bar(time_left) if on_terminal else nullcontext(no_progress) as draw:

        def report(stage: str, done: int, total: int) -> None:
            with lock:
                time_left.report(stage, done, total)
                draw(stage, done, total)

        yield report


@contextmanager
def _bar(time_left: TimeLeft) -> Iterator[Progress]:
    """Shows the stage that reported last, with its rate and its time left."""
    from rich import progress
    from rich.console import Console

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> str:
            return f"{task.speed:,.0f}/s" if task.speed and task.speed >= 10 else ""

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f}"),
        Rate(),
        progress.TextColumn("{task.fields[left]}"),
    )
    bar = progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )

    def draw(stage: str, done: int, total: int) -> None:
        if not done or [task.description for task in bar.tasks] != [stage]:
            for earlier in bar.task_ids:
                bar.remove_task(earlier)
            bar.add_task(stage, total=total or None, completed=done, left="")
            bar.start()
        seconds = time_left.seconds_left(stage)
        left = f"{duration(seconds)} left" if seconds else ""
        bar.update(bar.task_ids[0], completed=done, total=total or None, left=left)

    try:
        yield draw
    finally:
        bar.stop()
