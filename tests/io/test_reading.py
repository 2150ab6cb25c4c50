import datetime
import gzip
import io
import os
import re
import subprocess
import sys
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from table_files import pairs, rows, save, texts, workbook

from ilk.errors import IlkError, IlkWarning, InputError
from ilk.io import ReadOptions, Row, open_table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = 'text,label\n"hi, you",a\nbye,b\n'
PAIRS = [("hi, you", ("a",)), ("bye", ("b",))]
JSON_LINES = '{"text": "hi, you", "label": "a"}\n{"text": "bye", "label": "b"}\n'
JSON_ARRAY = '[\n{"text": "hi, you", "label": "a"},\n{"text": "bye", "label": "b"}\n]'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN),
        ("a.csv", CLEAN.replace("\n", "\r\n")),
        ("a.csv", CLEAN.replace("\n", "\r").rstrip()),
        ("a.csv", "text;label\nhi, you;a\nbye;b\n"),
        ("a.csv", "sep=;\ntext;label\nhi, you;a\nbye;b\n"),
        ("a.csv", ' Text ,LABEL\n"hi, you", a \nbye,b\n'),
        ("a.csv", 'label, text\na, "hi, you"\nb, bye\n'),
        ("a.csv", "Tickets\nExported,today\n" + CLEAN),
        ("a.csv", 'text,label,\n"hi, you",a,\n\n  \n,,\nbye,b,\n,\n'),
        ("a.csv", ',text,label\n0,"hi, you",a\n1,bye,b\n'),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.tsv", "text\tlabel\nhi, you\ta\nbye\tb\n"),
        ("a.txt", "text\tlabel\nhi, you\ta\nbye\tb\n"),
        ("a.txt", CLEAN),
        ("a.txt", "Tickets\nExported,today\n\n" + CLEAN),
        ("a.txt", "sep=,\n" + CLEAN),
        ("a.train", "__label__a hi, you\n\nbye __label__b\n"),
        ("a.jsonl", JSON_LINES + "\n"),
        ("a.jsonl", '{"Text": "hi, you", "label ": "a"}\n{"LABEL": "b", "text": "bye"}'),
        ("a.jsonl", JSON_ARRAY),
        ("a.json", JSON_ARRAY),
        ("a.json", JSON_LINES),
    ],
)
def test_files_as_people_save_them_give_the_same_rows(name, content):
    assert pairs(save(name, content)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\nok,a\n"open,a\nlost,b\n', "line 3: .*quote"),
        ("a.csv", 'text,label\n"open,a\n"next",b\n', "line 2: .*quote"),
        ("a.csv", 'Title\n\ntext,label\n"x\ny",a\nhi, you,a\n', "line 6: 3 fields .* names 2"),
        ("a.csv", "text,label\nhi, you,\n", "line 2: 3 fields"),
        ("a.csv", "text,label,\nhi, you,a\n", "line 2: 3 fields"),
        ("a.csv", "text,label\nbroken\nline,a\n", "line 2: 1 field "),
        ("a.csv", "text\nhi\nhi, you\n", "line 3: 2 fields .*format='tsv'"),
        ("a.csv", CLEAN + CLEAN, "line 4: the header is repeated"),
        ("a.csv", "text,label,Text\n", "two columns are called 'text'"),
        ("a.csv", "body,kind\ntext,a\n", "no column 'text'.*text=: 'body', 'kind'"),
        ("a.csv", "label\na\n", "no column 'text'"),
        ("a.csv", "\n", "is empty"),
        ("a.csv", b"text\n" + b"fine\n" * 3000 + b"caf\xe9\n", "line 3002: .*encoding="),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "gzip data is damaged"),
        ("a.csv.gz", CLEAN, "gzip data is damaged"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: bad JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": "\\ud800"}\n', "line 2: .*lone surrogate"),
        ("a.json", '[\n{"text": "a"},\n{"text": "\\ud800"}]', "line 3: .*lone surrogate"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}', "line 3: bad JSON"),
        ("a.jsonl", '{"text": {"en": "a"}}', "line 1: 'text' holds an object"),
        ("a.jsonl", '{"text": "a", "label": [["b"]]}', "line 1: 'label' holds a list"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2: the record has no 'text'"),
        ("a.jsonl", '{"text": "a"}\n7', "line 2: this record is not an object"),
        ("a.jsonl", '{"text": "a", "Text": "b"}', "line 1: two columns"),
        ("a.xlsx", CLEAN, "damaged or is not xlsx"),
        ("a.parquet", CLEAN, "damaged or is not Parquet"),
        ("a.xls", CLEAN, "save it as CSV or xlsx"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_in_one_line_that_names_the_place(name, content, message):
    with pytest.raises(InputError, match=f"^{name}.*{message}") as caught:
        rows(save(name, content))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "kind"}, "no column 'kind'.*label=: 'text', 'label'"),
        ({"id": "key"}, "no column 'key'.*id="),
        ({"group": "user"}, "no column 'user'.*group="),
        ({"encoding": "nope"}, "unknown encoding 'nope'"),
        ({"format": "xml"}, "unknown format 'xml'"),
        ({"multi_label": ""}, "separator is empty"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        rows(save("a.csv", CLEAN), **options)


def test_a_missing_file_is_named():
    with pytest.raises(InputError, match=r"cannot read nope\.csv: No such file"):
        open_table("nope.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(encoding):
    assert texts(save("a.csv", "text\ncafé\n".encode(encoding)), encoding=encoding) == ["café"]


def test_labels_that_look_like_numbers_or_nothing_stay_as_typed():
    labels = ["007", "7", "NA", "None", "null"]
    save("a.csv", "text,label\n" + "".join(f"null,{label}\n" for label in labels) + "x,\n")
    assert pairs("a.csv") == [*(("null", (label,)) for label in labels), ("x", ())]


@pytest.mark.parametrize(
    ("cell", "labels"),
    [("7.0", ("7",)), ("0", ("0",)), ("false", ("false",)), ("NaN", ()), ('["a", 2]', ("a", "2"))],
)
def test_json_labels_take_their_plain_spelling(cell, labels):
    assert pairs(save("a.jsonl", f'{{"text": 1.5, "label": {cell}}}')) == [("1.5", labels)]


def test_a_label_cell_is_split_only_on_request():
    save("a.tsv", "text\tlabel\nx\ta| b||a\ny\t[old] c\n")
    assert pairs("a.tsv", multi_label="|") == [("x", ("a", "b")), ("y", ("[old] c",))]
    assert pairs("a.tsv") == [("x", ("a| b||a",)), ("y", ("[old] c",))]


@pytest.mark.parametrize("cell", ['["a", "b c"]', "['a', 'b c']", "['a' 'b c']"])
@pytest.mark.parametrize("separator", [None, "|"])
def test_a_label_cell_that_spells_a_list_is_that_list(cell, separator):
    save("a.tsv", f"text\tlabel\nx\t{cell}\n")
    assert pairs("a.tsv", multi_label=separator) == [("x", ("a", "b c"))]


def test_named_columns_fill_the_row_and_the_rest_is_metadata():
    save("a.csv", "Key,Subject,Body,Kind,User,Lang\n1,Hi,there,a,ann,en\n,,only,b,,de\n")
    options = ReadOptions(text=("subject", "body"), label="kind", id="key", group="user")
    with open_table("a.csv", options) as table:
        first, second = table
        assert (table.text_columns, table.label_columns) == (("Subject", "Body"), ("Kind",))
        assert table.metadata(first) == {"User": "ann", "Lang": "en"}
    fields = dict(zip(table.columns, ["1", "Hi", "there", "a", "ann", "en"], strict=True))
    assert first == Row(2, "Hi\nthere", ("a",), "1", "ann", fields)
    assert second[:5] == (3, "only", ("b",), None, None)


def test_only_an_object_in_the_metadata_column_is_merged():
    save("a.tsv", 'id\ttext\tmetadata\n1\tx\t{"n": 1}\n2\ty\tnote\n3\tz\t\n')
    with open_table("a.tsv") as table:
        found = [table.metadata(row) for row in table]
    assert found == [{"id": "1", "n": 1}, {"id": "2", "metadata": "note"}, {"id": "3"}]


def test_a_label_that_first_appears_late_in_json_is_read():
    save("a.jsonl", '{"text": "x"}\n' * 1500 + '{"text": "y", "Label": "a"}\n')
    assert pairs("a.jsonl")[-1] == ("y", ("a",))


def test_empty_texts_keep_their_place():
    assert texts(save("a.txt", "a\n\n  \nb\n")) == ["a", "", "  ", "b"]
    assert texts(save("a.csv", 'text\n""\n\n  \n"x\ny"\n""\n\n')) == ["", "", "  ", "x\ny", ""]


@pytest.mark.parametrize("line", ["text, call or email me", "[urgent] help", '"Hi" she said'])
def test_a_first_line_that_only_resembles_a_header_is_a_text(line):
    assert texts(save("a.txt", f"{line}\nnext, please\n")) == [line, "next, please"]


@pytest.mark.parametrize("above", ["sep=,\n", "Tickets\nExported today\n\n"])
def test_a_single_column_may_have_a_title(above):
    assert texts(save("a.csv", above + "text\nhi\n")) == ["hi"]


def test_below_the_first_line_one_known_name_is_a_header_only_above_even_rows():
    assert texts(save("a.txt", "Tickets\nid,text\n1,hi\n2,bye\n")) == ["hi", "bye"]
    lines = ["hello", "text", "ok, text", "fine, thanks", "bye"]
    assert texts(save("a.txt", "\n".join(lines))) == lines


def test_commas_under_a_lone_header_in_a_text_file_belong_to_the_text():
    assert texts(save("a.txt", "text\nhi, you\n")) == ["hi, you"]


def test_an_only_column_of_unknown_name_is_the_text_with_a_warning():
    save("a.csv", "message\nhi\ntext\n")
    with pytest.warns(IlkWarning, match="'message' was taken as the column's name"):
        assert texts("a.csv") == ["hi", "text"]
    assert texts("a.csv", text=("message",)) == ["hi", "text"]


def test_apostrophes_that_are_not_an_escape_stay():
    cells = ["'tis", "'@ann hi'", "'-5", "'"]
    assert texts(save("a.csv", "\n".join(["text", *cells]))) == cells


def test_a_text_of_a_million_characters_is_read_whole():
    assert texts(save("a.csv", "text,label\n" + "x" * 10**6 + ",a\n")) == ["x" * 10**6]


def test_a_folder_holds_one_subfolder_per_label():
    for name in ["a/1.txt", "b/old/2.txt", "b/.DS_Store", "loose.txt"]:
        save(f"docs/{name}", f"in\n{name}\n")
    expected = [("in\na/1.txt", ("a",)), ("in\nb/old/2.txt", ("b",)), ("in\nloose.txt", ())]
    assert pairs("docs") == expected


def test_xlsx_cells_become_plain_values():
    day = datetime.datetime(2024, 1, 2)
    cells = [["Title"], [], ["Text", "Label", "Day"], ["=1+1", 7.0, day], [], [42, True]]
    first, second = rows(workbook(cells))
    assert (first[:3], second[:3]) == ((4, "=1+1", ("7",)), (6, "42", ("true",)))
    assert (first.fields["Day"], second.fields["Day"]) == ("2024-01-02T00:00:00", None)


def test_an_xlsx_formula_gives_its_saved_result():
    with (
        zipfile.ZipFile(workbook([["text"], ["hi"], ["=1+1"]])) as unsaved,
        zipfile.ZipFile("saved.xlsx", "w") as saved,
    ):
        for name in unsaved.namelist():
            saved.writestr(name, re.sub(rb"</f><v ?(/|></v)>", b"</f><v>2</v>", unsaved.read(name)))
    assert texts("saved.xlsx") == ["hi", "2"]


def test_the_sheet_with_a_header_is_read_and_others_are_mentioned():
    with pytest.warns(IlkWarning, match="2 sheets, and only 'page 1'"):
        assert texts(workbook([["Read me"]], [["text"], ["hi"]])) == ["hi"]


def test_an_xlsx_cell_beside_the_table_is_refused():
    with pytest.raises(InputError, match="line 2: a cell lies to the right"):
        rows(workbook([["text", "label"], ["hi", "a", "stray"]]))


def test_parquet_cells_become_plain_values():
    columns = {"text": ["x", None], "label": [7.0, float("nan")], "day": [datetime.date.min] * 2}
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    assert pairs("a.parquet") == [("x", ("7",)), ("", ())]
    assert rows("a.parquet")[1].fields == {"text": None, "label": None, "day": "0001-01-01"}


@pytest.mark.parametrize(("module", "extra"), [("openpyxl", "xlsx"), ("pyarrow", "parquet")])
def test_a_missing_library_names_its_extra(module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(IlkError, match=f"'{extra}' extra"):
        open_table(save(f"a.{extra}", ""))


@pytest.mark.parametrize("content", [CLEAN, JSON_LINES, JSON_ARRAY])
def test_standard_input_shows_its_format_and_stays_open(content, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert pairs("-") == PAIRS
    assert not sys.stdin.closed


@pytest.mark.parametrize("content", [b"hi\n", b'{"text": "hi"}\n', b"text,label\nhi,a\n"])
def test_a_pipe_gives_its_first_row_before_it_ends(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    with open_table(f"/dev/fd/{reading}") as table:
        assert next(iter(table)).text == "hi"
        assert table.fraction_read() is None
    os.close(reading)
    os.close(writing)


def test_progress_follows_the_bytes_read():
    with open_table(save("a.csv", "text\n" + ("x" * 9 + "\n") * 100_000)) as table:
        fractions = [table.fraction_read() for _ in table]
    assert fractions[50_000] == pytest.approx(0.5, abs=0.06)
    assert fractions[-1] == 1


def test_importing_loads_no_table_library():
    code = "import sys, ilk.io; print({'pyarrow', 'openpyxl'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
