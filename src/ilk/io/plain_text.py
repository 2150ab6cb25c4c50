"""Read texts that come without a table: plain lines, fastText lines, and a folder per label."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ilk.errors import InputError, parameter
from ilk.io.batch import Batch, Record, in_batches
from ilk.io.options import ReadOptions, format_by_name
from ilk.io.source import Block, Records, Source, unreadable

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_SYSTEM_FILES = {"Thumbs.db", "desktop.ini", "__MACOSX"}


def read_lines(source: Source, blocks: Iterator[Block]) -> Records:
    def batch(block: Block) -> Batch:
        numbers = range(block.first, block.first + len(block.lines))
        return Batch(numbers, {"text": [line.rstrip("\r\n") for line in block.lines]})

    return Records(("text",), map(batch, blocks), source.fraction_read)


def read_fasttext(source: Source, blocks: Iterator[Block]) -> Records:
    def records(block: Block) -> Iterator[Record]:
        for number, line in block.numbered():
            if not line.isspace():
                labels, text = FASTTEXT_LABEL.findall(line), FASTTEXT_LABEL.sub("", line).strip()
                yield number, {"text": text, "label": labels[0] if len(labels) == 1 else labels}

    return Records(("text", "label"), map(Batch.of, map(records, blocks)), source.fraction_read)


def read_folder(folder: Path, options: ReadOptions) -> Records:
    """Each file is one text, labelled by the subfolder of `folder` that it lies in, if any."""
    try:
        paths = list(_files_under(folder))
    except OSError as error:
        raise unreadable(error.filename, error) from error
    tables = [path for path in paths if format_by_name(path)]
    if tables and 2 * len(tables) >= len(paths) and options.format != "lines":
        raise InputError(
            f"{folder} holds data files, and each file of a folder is read as one text; name the "
            f"files, such as {tables[0]}, or pass {parameter('format', 'lines')} if they are texts"
        )
    done = 0

    def records() -> Iterator[Record]:
        nonlocal done
        for done, path in enumerate(paths, 1):
            with ExitStack() as stack:
                source = Source(path.absolute(), stack)
                text = source.whole(source.chunks(options.encoding)).rstrip("\r\n")
            file = path.relative_to(folder)
            label = file.parts[0] if len(file.parts) > 1 else ""
            yield done, {"text": text, "label": label, "file": file.as_posix()}

    batches = in_batches(records())
    return Records(("text", "label", "file"), batches, lambda: done / len(paths) if paths else 1)


def _files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SYSTEM_FILES:
            continue
        if re.search("[\ud800-\udfff]", path.name):
            raise InputError(f"the name {str(path)!a} is not valid Unicode; rename it")
        yield from _files_under(path) if path.is_dir() else [path]
