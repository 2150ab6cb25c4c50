"""Choose a file's format, by its name or else by how it starts, and call that format's reader."""

import re
from collections.abc import Iterator
from itertools import chain

from ilk import limits
from ilk.errors import InputError, parameter, warn
from ilk.io.delimited import has_header, read_delimited
from ilk.io.json_records import read_json, read_json_lines
from ilk.io.options import ReadOptions, column_key, format_by_name, suffix_of
from ilk.io.parquet import read_parquet
from ilk.io.plain_text import FASTTEXT_LABEL, read_fasttext, read_lines
from ilk.io.rasa import read_rasa
from ilk.io.source import Records, Source, mistake
from ilk.io.xlsx import read_xlsx

_FOREIGN_SUFFIXES = re.compile(
    r"\.(xls[bm]?|ods|numbers|docx?|odt|rtf|pdf"  # office files
    r"|zip|tar|tgz|bz2|xz|zst|7z|rar"
    r"|arrow|feather|avro|orc|pkl|pickle|npy|npz|db|sqlite3?|sql|arff|spacy|conllu?"
    r"|xml|x?html?|toml|ini|json5|eml|mbox"
    r"|ofx|qfx|qif|mt940|sta)"  # bank statements
)
# How the structured formats that ilk does not read begin.
_FOREIGN_STARTS = {
    "XML": r"\A\s*<\?xml\s",
    "HTML": r"\A\s*(<!doctype html[^>]*>\s*)?(<!doctype html|<html)[^>]*>\s*$",
    "YAML": r"\A(%YAML|---\s*^[\w -]+:\s)",
    "Rasa's Markdown": r"^## *intent:",
    "ARFF": r"^@relation\s",
    "a bank's OFX or QIF": r"\A\s*(OFXHEADER:|!Type:)",
    "RTF": r"\A\{\\rtf",
    "PDF": r"\A%PDF-",
}
_RASA = re.compile(r"""^nlu:\s*$|\Aversion: *["']?\d\.\d["']?\s*$""", re.MULTILINE)
# An array of objects or strings, or brackets alone on a line. "[urgent] call me" is a plain line.
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*\{\s*"|\[\s*"[^"]*"\s*(,|\]\s*$)|(\[|\{|\[\s*\{)\s*$)')
_UTF_16 = re.compile("\0?[^\0]\0[^\0]\0")  # without a byte-order mark, it passes for UTF-8
_FIRST_LINE = re.compile(r"\s*[^\r\n]*")
_FEWEST_ROWS_OF_TABLE = 3


def read_records(source: Source, options: ReadOptions) -> Records:
    format = options.format or format_by_name(source.path)
    if format == "xlsx":
        return read_xlsx(source, options)
    if format == "parquet":
        return read_parquet(source)
    if format is None and _FOREIGN_SUFFIXES.fullmatch(suffix_of(source.path)):
        raise _foreign(source, "a format")
    chunks = source.chunks(options.encoding)
    start = _start(chunks)
    chunks = chain([start], chunks)
    first_line = _FIRST_LINE.findall(start[: limits.TEXT_CHARACTERS])[0]
    if _UTF_16.match(first_line):
        raise mistake(
            source.name,
            1,
            f"this is not {options.encoding} text; name its encoding, "
            f"as in {parameter('encoding', 'utf-16-le')}",
        )
    match format or _format_by_content(source, start, first_line, options):
        case "csv":
            return read_delimited(source, source.blocks(chunks), ",", options)
        case "tsv":
            return read_delimited(source, source.blocks(chunks), "\t", options)
        case "jsonl" if not _JSON_DOCUMENT.match(first_line):
            return read_json_lines(source, source.blocks(chunks), options)
        case "json" | "jsonl":
            return read_json(source, source.whole(chunks), options)
        case "rasa":
            return read_rasa(source.name, source.whole(chunks))
        case "fasttext":
            return read_fasttext(source, source.blocks(chunks))
        case _:
            return read_lines(source, source.blocks(chunks))


def _start(chunks: Iterator[str]) -> str:
    """The chunks up to the one in which the first line ends, or enough of a very long line."""
    start = ""
    for chunk in chunks:
        start += chunk
        if "\n" in chunk or "\r" in chunk or len(start) > limits.TEXT_CHARACTERS:
            break
    return start


def _foreign(source: Source, format: str) -> InputError:
    return InputError(
        f"{source.name} is in {format} that ilk cannot read; save it as CSV or xlsx, "
        f"or pass {parameter('format', 'lines')} if each line is a text"
    )


def _format_by_content(source: Source, start: str, first_line: str, options: ReadOptions) -> str:
    if re.match(r'\s*\{\s*"', first_line):
        return "jsonl"
    if _JSON_DOCUMENT.match(first_line):
        return "json"
    if FASTTEXT_LABEL.search(first_line):
        return "fasttext"
    if not options.header:
        return "csv"
    # A header shows its own delimiter. Under a lone "text", commas are then part of the texts.
    if has_header(start, options):
        return "tsv"
    if _RASA.search(start):
        return "rasa"
    for name, pattern in _FOREIGN_STARTS.items():
        if re.search(pattern, start, re.IGNORECASE | re.MULTILINE):
            raise _foreign(source, f"a format, {name},")
    if any(column_key(name) != "text" for name in options.named_columns):
        return "tsv"
    tabs = [line.count("\t") for line in start.split("\n")[:-1]]
    if len(tabs) >= _FEWEST_ROWS_OF_TABLE and min(tabs) == max(tabs) > 0:
        warn(
            f"{source.name} looks like a table, and each whole line is read as a text; name a "
            f"column with {parameter('text')}, or pass {parameter('header', False)} or "
            f"{parameter('format', 'lines')}"
        )
    return "lines"
