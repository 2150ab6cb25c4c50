"""Read texts that come without a table: plain lines, fastText lines, and a folder per label."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ilk.errors import InputError
from ilk.io.source import Record, Records, Source, unreadable

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_SYSTEM_FILES = {"Thumbs.db", "desktop.ini", "__MACOSX"}


def read_lines(source: Source, lines: Iterator[str]) -> Records:
    records = ((number, {"text": line.rstrip("\r\n")}) for number, line in enumerate(lines, 1))
    return Records(("text",), records, source.fraction_read)


def read_fasttext(source: Source, lines: Iterator[str]) -> Records:
    def records() -> Iterator[Record]:
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                labels, text = FASTTEXT_LABEL.findall(line), FASTTEXT_LABEL.sub("", line).strip()
                yield number, {"text": text, "label": labels[0] if len(labels) == 1 else labels}

    return Records(("text", "label"), records(), source.fraction_read)


def read_folder(folder: Path, encoding: str) -> Records:
    """Each file is one text, labelled by the subfolder of `folder` that it lies in, if any."""
    try:
        paths = list(_files_under(folder))
    except OSError as error:
        raise unreadable(error.filename, error) from error
    done = 0

    def records() -> Iterator[Record]:
        nonlocal done
        for done, path in enumerate(paths, 1):
            with ExitStack() as stack:
                text = "".join(Source(path.absolute(), stack).lines(encoding)).rstrip("\r\n")
            file = path.relative_to(folder)
            label = file.parts[0] if len(file.parts) > 1 else ""
            yield done, {"text": text, "label": label, "file": file.as_posix()}

    return Records(("text", "label", "file"), records(), lambda: done / len(paths) if paths else 1)


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SYSTEM_FILES:
            continue
        if re.search("[\ud800-\udfff]", path.name):
            raise InputError(f"the name {str(path)!a} is not valid Unicode; rename it")
        yield from _files_under(path) if path.is_dir() else [path]
