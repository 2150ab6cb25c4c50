"""Where `audit` and `discover` send their findings: a file, a page, the terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ilk.commands.common import flags
from ilk.commands.common.terminal import show, show_facts, show_json, show_table
from ilk.errors import InputError
from ilk.io import open_writer

if TYPE_CHECKING:
    from ilk.reports.page import Block


TERMINAL_ROWS = 10


@dataclass(frozen=True)
class Outputs:
    output: str | None
    output_format: str | None
    output_encoding: str | None
    report: str | None

    @property
    def target(self) -> str | None:
        return self.output or ("-" if self.output_format else None)

    @contextmanager
    def sheet(self, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Any]], None]]:
        """A writer of the --output file. Open it first, so that a bad name is refused at once."""
        if self.target is None:
            yield lambda rows: None
            return
        with open_writer(
            self.target, columns, self.output_format, encoding=self.output_encoding
        ) as write:
            yield write

    def refuse_overwriting(self, source: str) -> None:
        for target in filter(None, (self.output, self.report)):
            with suppress(OSError):
                if Path(target).is_file() and Path(target).samefile(source):
                    raise InputError(f"writing {target} would erase the traffic; name another file")

    def show(
        self, title: str, result: Any, page: Iterable["Block"], screen: Iterable["Block"] | None
    ) -> None:
        """Write `page` if a report was asked for, and print `screen`, or without it JSON."""
        from ilk.reports.page import write_page

        if self.report:
            write_page(self.report, title, page)
        if self.target == "-":  # the sheet has taken standard output
            return
        if screen is None:
            show_json(result)
        else:
            _show(screen)


def _show(blocks: Iterable["Block"]) -> None:
    from ilk.reports.page import Facts, Heading, Paragraph, Table

    for block in blocks:
        match block:
            case Facts(pairs):
                show_facts(pairs)
            case Heading(text):
                show()
                show(text)
            case Paragraph(text):
                show(text)
            case Table(header, rows):
                show_table(header, rows)


writing_findings = flags.bundle(
    "outputs",
    Outputs,
    output=flags.output,
    output_format=flags.output_format,
    output_encoding=flags.output_encoding,
    report=click.option("--report", metavar="FILE.html", help="Write a page of the findings."),
)
