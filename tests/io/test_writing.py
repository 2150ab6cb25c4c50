import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ilk.errors import InputError
from ilk.io import ReadOptions, open_table, open_writer, sinks
from ilk.io.cells import escape_formula, to_text

pytestmark = pytest.mark.filterwarnings("error")

FORMATS = ["csv", "tsv", "jsonl", "json", "xlsx", "parquet", "csv.gz"]
AWKWARD = [*"=+-@'\", ;|\t\r\n\x00\x1b\x85\ufeff\uffff[5é😀", "_x000D_", "_x005F", "#N/A", "text"]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join) | st.text(max_size=5)
LABELS = st.lists(TEXTS.map(str.strip).filter(bool), max_size=3, unique=True)
METADATA = st.dictionaries(TEXTS, TEXTS | st.integers() | st.none(), max_size=2)
SEEDED = settings(derandomize=True, max_examples=20, deadline=None, database=None)


def write(target, rows, columns=("text",), format=None):
    with open_writer(target, columns, format) as write_rows:
        write_rows(rows[:1])
        write_rows(rows[1:])
    return target


@pytest.mark.parametrize("format", FORMATS)
@SEEDED
@given(st.lists(st.tuples(TEXTS, LABELS, METADATA), max_size=8))
@example(
    [(text, ["a|b", "=c"], {}) for text in [*AWKWARD, "", "-0.5", "'-0.5", "='", "=' ", "'='"]]
)
def test_any_table_that_we_write_reads_back_the_same(tmp_path_factory, format, examples):
    columns = ("id", "text", "label", "metadata")
    rows = [dict(zip(columns, (at, *cells), strict=True)) for at, cells in enumerate(examples)]
    path = write(tmp_path_factory.getbasetemp() / f"table.{format}", rows, columns)
    with open_table(path, ReadOptions(id="id", multi_label="|")) as table:
        assert [(row.text, list(row.labels), table.metadata(row)) for row in table] == examples


@pytest.mark.parametrize("format", ["csv", "tsv", "parquet"])
@SEEDED
@given(st.lists(TEXTS, max_size=8))
def test_a_single_column_reads_back_with_its_empty_texts(tmp_path_factory, format, texts):
    path = write(tmp_path_factory.getbasetemp() / f"one.{format}", [{"text": t} for t in texts])
    with open_table(path) as table:
        assert [row.text for row in table] == texts


CELLS = st.sampled_from([TEXTS, st.floats(), st.integers(), st.booleans(), LABELS]).flatmap(
    lambda cells: (
        st.lists(cells, min_size=3, max_size=3)
        | st.lists(cells | st.none(), min_size=3, max_size=3)
    )
)


@settings(SEEDED, max_examples=100)
@given(st.lists(CELLS, min_size=1, max_size=3))
def test_rows_are_spelled_as_the_csv_and_json_modules_spell_them(tmp_path_factory, columns):
    names, folder = ["a", "%s", "é"][: len(columns)], tmp_path_factory.getbasetemp()
    rows = [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]
    cells = [[escape_formula(to_text(cell)) for cell in row.values()] for row in rows]
    csv.writer(expected := io.StringIO()).writerows([names, *cells])
    assert write(folder / "a.csv", rows, names).read_bytes().decode() == expected.getvalue()
    strict = json.loads(json.dumps(rows), parse_constant=lambda _: None)
    expected = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in strict)
    assert write(folder / "a.jsonl", rows, names).read_bytes().decode() == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_named_encoding_is_written_with_one_byte_order_mark_at_most(tmp_path, encoding):
    with open_writer(tmp_path / "a.csv", ["text"], encoding=encoding) as write_rows:
        write_rows([{"text": "crème"}])
        write_rows([{"text": "€5"}])
    assert (tmp_path / "a.csv").read_bytes() == "text\r\ncrème\r\n€5\r\n".encode(encoding)


@pytest.mark.parametrize(
    ("name", "encoding", "message"),
    [
        ("a.csv", "cp1252", "row 2: the encoding has no '😀'.*utf-8-sig"),
        ("a.csv", "hex", "unknown encoding 'hex'"),
        ("a.xlsx", "utf-16", "xlsx is not text"),
    ],
)
def test_an_encoding_that_cannot_serve_is_refused(tmp_path, name, encoding, message):
    writer = open_writer(tmp_path / name, ["text"], encoding=encoding)
    with pytest.raises(InputError, match=message), writer as write_rows:
        write_rows([{"text": "fine"}, {"text": "😀"}])
    assert not any(tmp_path.iterdir())


def test_a_text_is_never_a_formula_and_a_number_stays_a_number(tmp_path):
    values = ["=1+1", "+1", "-a", "@b", "\tc", -0.5, -1e-07]
    rows = [{"text": value} for value in values]
    with write(tmp_path / "a.csv", rows).open(newline="") as file:
        cells = [row["text"] for row in csv.DictReader(file)]
    assert cells == ["'=1+1", "'+1", "'-a", "'@b", "'\tc", "-0.5", "-1e-07"]
    column = openpyxl.load_workbook(write(tmp_path / "a.xlsx", rows)).active["A"][1:]
    assert [cell.value for cell in column] == values
    assert "".join(cell.data_type for cell in column) == "sssssnn"


def test_parquet_types_fit_every_row_not_just_the_first(tmp_path):
    rows = [{"a": None, "b": 1, "c": 1, "d": True}, {"a": 2, "b": 0.5, "c": "x", "d": None}]
    table = pyarrow.parquet.read_table(write(tmp_path / "a.parquet", rows, "abcd"))
    assert table.to_pydict() == {"a": [None, 2], "b": [1, 0.5], "c": ["1", "x"], "d": [True, None]}


def test_standard_output_gets_whole_mappings_as_strict_json(capsys):
    write("-", [{"text": "é", "score": np.float32(0.5), "gap": float("nan")}])
    assert capsys.readouterr().out == '{"text": "é", "score": 0.5, "gap": null}\n'


def test_a_pipe_gets_each_batch_at_once():
    reading, writing = os.pipe()
    with open_writer(f"/dev/fd/{writing}", ["text"], "csv") as write_rows:
        write_rows([{"text": "hi"}])
        assert os.read(reading, 100) == b"text\r\nhi\r\n"
    os.close(reading)
    os.close(writing)


def test_a_redirected_descriptor_is_appended_to_not_replaced(tmp_path):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as file:
        write(f"/dev/fd/{file.fileno()}", [{"text": "hi"}])
    assert log.read_text() == 'before\n{"text": "hi"}\n'


def test_the_input_may_be_the_output_and_keeps_its_link_and_permissions(tmp_path):
    real, link = write(tmp_path / "real.jsonl", [{"text": "hi"}]), tmp_path / "link.jsonl"
    real.chmod(0o600)
    link.symlink_to(real)
    with open_table(link) as table, open_writer(link, ["text"]) as write_rows:
        write_rows({"text": row.text.upper()} for row in table)
    assert json.loads(real.read_text()) == {"text": "HI"}
    assert real.stat().st_mode & 0o777 == 0o600


def test_the_replacement_of_a_private_file_is_never_open_to_others(tmp_path, monkeypatch):
    path, modes = write(tmp_path / "a.csv", []), []
    path.chmod(0o600)
    monkeypatch.setattr(os, "chmod", lambda file, *_, **__: modes.append(Path(file).stat().st_mode))
    write(path, [{"text": "hi"}])
    assert {mode & 0o777 for mode in [*modes, path.stat().st_mode]} == {0o600}


@pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="only root can set an owner")
def test_a_replaced_file_keeps_its_group_or_shuts_ours_out(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = write(tmp_path / "a.csv", [])
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    kept = write(path, []).stat()
    assert (kept.st_uid, kept.st_gid, kept.st_mode & 0o777) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    assert write(path, []).stat().st_mode & 0o777 == 0o600


def test_the_folder_for_unfinished_work_is_private(tmp_path):
    with open_writer(tmp_path / "a.csv", ["text"], scratch=tmp_path / "parts"):
        assert (tmp_path / "parts").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("format", FORMATS)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, format):
    path = tmp_path / f"a.{format}"
    path.write_text("old")
    with pytest.raises(InputError, match=r"row 2: '\\ud800' is a lone surrogate"):
        write(path, [{"text": "fine"}, {"text": "\ud800"}])
    with pytest.raises(OSError, match="the caller's"), open_writer(path, ["text"]):
        raise OSError("the caller's")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_what_xlsx_cannot_hold_is_refused_not_cut(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="row 2: 'text' is longer than the 32,767"):
        write(tmp_path / "a.xlsx", [{"text": "x" * 32_767}, {"text": "x" * 32_768}])
    monkeypatch.setattr(sinks, "_XLSX_MAX_ROWS", 3)
    with pytest.raises(InputError, match="row 3: a sheet holds only 3 rows"):
        write(tmp_path / "a.xlsx", [{"text": "x"}] * 3)


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("nowhere/a.csv", ["text"], "No such file"),
        (".", ["text"], "Is a directory"),
        ("a.docx", ["text"], r"use one of \.csv"),
        ("a.xlsx.gz", ["text"], r"leave out \.gz"),
        ("a.csv", ["label", "Label"], "two columns are called 'Label'"),
    ],
)
def test_a_bad_target_is_refused_before_any_row(tmp_path, name, columns, message):
    with pytest.raises(InputError, match=message), open_writer(tmp_path / name, columns):
        pytest.fail("the writer opened")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
@pytest.mark.parametrize("format", ["csv", "json", "xlsx", "parquet"])
def test_a_full_disk_is_one_clear_error(format):
    with pytest.raises(InputError, match="cannot write /dev/full: No space left"):
        write("/dev/full", [{"text": "hi"}], format=format)
