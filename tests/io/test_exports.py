"""Files as other tools write them."""

import gzip
import json
import subprocess
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
from table_files import pairs, rows, save, texts, workbook

from ilk import limits
from ilk.errors import IlkWarning, InputError
from ilk.io import ReadOptions, open_table, source

pytestmark = pytest.mark.filterwarnings("error")

PAIRS = [("hi", ("a",)), ("bye", ("b",))]
RECORDS = [{"text": "hi", "label": "a"}, {"text": "bye", "label": "b"}]
RASA = """\
# The bot's intents
version: "3.1"
nlu:
- intent: no
  examples: |
    - not to [Rome](city), [not really]
    - [two]{"entity": "count", "value": "2"} for [NYC](city:New York)

    - a [big][{"entity": "size"}, {"entity": "kind"}] one: #5
- synonym: New York
  examples: |
    - NYC
- intent: faq/hours
  metadata: {team: shop}
  examples:
  - text: |
      open on [Sunday](day)?
    metadata: {sentiment: neutral}
responses:
  utter_hours:
  - text: Always.
"""
JIRA = [
    ["Summary", "Issue Type", "Labels", "Labels", "Comment", "Comment"],
    ["Crash", "Bug", "api", "db", "Seen.", "=Fixed."],
    ["Themes", "Task", "", "", "Later.", ""],
]
STATEMENT = "Account;99\n\nDate;Payee;Amount;Kind\n1.2.;BAKER;-3,10;food;\n2.2.;BUS;-2,00;;;\n"


@pytest.mark.parametrize("name", ["nlu.yml", "NLU.yaml", "nlu.txt"])
def test_rasa_gives_its_intents_without_entity_markup(name):
    assert [row[:3] for row in rows(save(name, RASA))] == [
        (6, "not to Rome, [not really]", ("no",)),
        (7, "two for NYC", ("no",)),
        (9, "a big one: #5", ("no",)),
        (16, "open on Sunday?", ("faq/hours",)),
    ]


def test_rasa_json_gives_its_intents():
    examples = [{"text": "hi", "intent": "a", "entities": []}, {"text": "bye", "intent": "b"}]
    data = {"common_examples": examples, "regex_features": [{"name": "zip", "pattern": "x"}]}
    assert pairs(save("a.json", json.dumps({"rasa_nlu_data": data}))) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yml", "stories:\n- story: hi\n", "without Rasa's `nlu` list"),
        ("a.yml", "nlu:\n- intent: a\n examples: x\n", "line 3: bad YAML"),
        ("a.yml", "nlu:\n- intent: a\n  examples: |\n    - hi\n    bye\n", "line 5: .*dash"),
        ("a.yml", "nlu:\n- intent: a\n  examples: >\n    - hi\n    - ho\n", "line 3: .*follow `>`"),
        ("a.yml", "nlu:\n- intent: a\n  examples:\n  - note: hi\n", "line 4: .*no `text`"),
        ("a.yml", "nlu:\n- intent: a\n  intent: b\n", "line 3: .*'intent' is repeated"),
        ("a.yml", "nlu:\n- intnet: a\n", "line 2: .*needs an `intent`"),
        ("a.md", "<!-- old -->\n## intent:greet\n- hi\n", "Rasa's Markdown"),
        ("a.txt", '<?xml version="1.0"?>\n<rows/>\n', "XML"),
        ("a.txt", "---\nname: x\n", "YAML"),
        ("a.txt", "<!DOCTYPE html>\n<table>\n", "HTML"),
        ("a.txt", "!Type:Bank\nD1/2/26\n", "QIF"),
        ("a.toml", 'text = "hi"\n', "cannot read"),
        ("a.xml.gz", gzip.compress(b"<rows/>"), "cannot read"),
        ("a.txt", "hi\nbye\n".encode("utf-16-le"), "utf-16-le"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_another_structured_file_is_refused_not_read_as_lines(name, content, message):
    with pytest.raises(InputError, match=f"^{name}.*{message}"):
        rows(save(name, content))


def test_any_text_file_can_be_read_as_lines_on_request():
    assert texts(save("a.xml", "<a>\n<b>\n"), format="lines") == ["<a>", "<b>"]


def test_a_folder_of_data_files_is_refused():
    save("data/nlu.yml", RASA)
    with pytest.raises(InputError, match=r"name the files, such as data/nlu\.yml"):
        rows("data")
    assert texts("data", format="lines") == [RASA.rstrip()]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_columns_of_one_name_are_gathered(format):
    name = workbook(JIRA) if format == "xlsx" else save("a.csv", "\n".join(map(",".join, JIRA)))
    with open_table(name, ReadOptions(("summary",), "issue type")) as table:
        first, _ = table
        assert table.metadata(first) == {"Labels": ["api", "db"], "Comment": ["Seen.", "=Fixed."]}
    assert pairs(name, text=("Summary", "Comment"), label="Labels") == [
        ("Crash\nSeen.\n=Fixed.", ("api", "db")),
        ("Themes\nLater.", ()),
    ]
    with pytest.raises(InputError, match="two columns are called 'Labels'"):
        rows(name, text=("Summary",), id="Labels")


def annotation(*choices, name="topic", **more):
    result = {
        "from_name": name,
        "to_name": "text",
        "type": "choices",
        "value": {"choices": choices},
    }
    return {"result": [result], **more}


def tasks(*annotations):
    return save(
        "a.json",
        json.dumps(
            [
                {"id": at, "data": {"text": f"t{at}"}, "annotations": each, "predictions": guess}
                for at, each in enumerate(annotations)
                for guess in [[annotation("guess")]]
            ]
        ),
    )


def test_label_studio_choices_are_the_labels():
    name = tasks(
        [],
        [annotation("b", "a"), annotation("a", "b")],
        [annotation("x", was_cancelled=True), annotation("a")],
        [annotation("x"), annotation("b", ground_truth=True)],
    )
    expected = [("t0", ()), ("t1", ("a", "b")), ("t2", ("a",)), ("t3", ("b",))]
    assert pairs(name) == pairs(name, text=("data.text",), label="topic") == expected
    assert [row.id for row in rows(name, id="id")] == ["0", "1", "2", "3"]
    assert pairs(name, label="predictions.0.result.value.choices")[0] == ("t0", ("guess",))


def test_label_studio_annotations_that_disagree_are_rows_of_their_own():
    with pytest.warns(IlkWarning, match="annotations of 1 task disagree"):
        assert pairs(tasks([annotation("a"), annotation("b")])) == [("t0", ("a",)), ("t0", ("b",))]


def test_of_two_sets_of_label_studio_choices_the_user_names_one():
    both = {"result": annotation("a")["result"] + annotation("sad", name="mood")["result"]}
    assert pairs(tasks([both])) == [("t0", ())]
    assert pairs("a.json", label="mood") == [("t0", ("sad",))]


@pytest.mark.parametrize(
    ("value", "labels"),
    [
        ({"choices": ["a", "b"]}, ("a", "b")),
        ([{"taxonomy": [["a", "b"], ["c"]]}], ("a/b", "c")),
    ],
)
def test_label_studio_short_exports_hold_objects_for_several_choices(value, labels):
    save("a.json", json.dumps([{"text": "hi", "topic": value}]))
    save("a.tsv", f"text\ttopic\nhi\t{json.dumps(value)}\n")
    assert pairs("a.json", label="topic") == pairs("a.tsv", label="topic") == [("hi", labels)]


def test_spans_are_not_labels_of_a_text():
    save("a.tsv", 'text\tlabel\nhi\t[{"start": 0, "end": 2, "labels": ["PER"]}]\n')
    with pytest.raises(InputError, match="line 2: 'label' holds an object"):
        rows("a.tsv")


def test_a_dotted_path_reaches_a_nested_field():
    fields = {"Summary": "hi", "tags": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]}
    save("a.json", json.dumps({"total": 1, "issues": [{"key.id": "K", "fields": fields}]}))
    (row,) = rows("a.json", text=("fields.summary",), label="fields.tags.name", id="key.id")
    assert row[1:4] == ("hi", ("a", "b"), "K")
    assert pairs("a.json", text=("fields.summary",), label="fields.tags.1.name") == [("hi", ("b",))]
    with pytest.raises(InputError, match=r"holds an object.*label='fields\.tags\.name'"):
        rows("a.json", text=("fields.summary",), label="fields.tags")
    with pytest.raises(InputError, match=r"no record has 'fields\.tag'"):
        rows("a.json", text=("fields.summary",), label="fields.tag")


@pytest.mark.parametrize(("name", "indent"), [("a.json", 2), ("a.json", None), ("a.txt", None)])
@pytest.mark.parametrize(
    "document",
    [
        {"name": "x", "rows": RECORDS},
        {"authors": [{"name": "x"}], "result": {"data": RECORDS}},
        {"text": ["hi", "bye"], "label": ["a", "b"]},
        {"text": {"0": "hi", "1": "bye"}, "label": {"1": "b", "0": "a"}},
    ],
)
def test_records_inside_one_object_are_found(document, name, indent):
    assert pairs(save(name, json.dumps(document, indent=indent))) == PAIRS


def test_of_several_lists_of_records_the_path_names_one():
    save("a.json", json.dumps({"train": RECORDS, "test": RECORDS[:1]}))
    with pytest.raises(InputError, match=r"several keys \('train', 'test'\).*'train\.text'"):
        rows("a.json")
    assert pairs("a.json", text=("train.text",), label="train.label") == PAIRS
    assert pairs("a.json", text=("test.text",)) == PAIRS[:1]


def test_a_record_with_a_list_of_its_own_is_one_record():
    assert pairs(save("a.json", json.dumps(RECORDS[0] | {"spans": RECORDS}))) == PAIRS[:1]
    save("a.jsonl", f"{json.dumps({'label': 'a', 'turns': RECORDS})}\n" * 2)
    assert pairs("a.jsonl", text=("turns.text",)) == [("hi\nbye", ("a",))] * 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", '"hi, you",a\ntext,label\n'),
        ("a.csv", "\nhi, you;a;\ntext;label;\n"),
        ("a.txt", "hi, you\ta\ntext\tlabel\n"),
        ("a.xlsx", [["hi, you", "a"], ["text", "label"]]),
    ],
)
def test_without_a_header_the_first_row_is_data(name, content):
    name = workbook(content) if name == "a.xlsx" else save(name, content)
    assert pairs(name, header=False) == [("hi, you", ("a",)), ("text", ("label",))]
    assert pairs(name, header=False, text=("2",), label="1")[0] == ("a", ("hi, you",))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("hi,a\nbye,b\n", {}, "if that row is data, pass header=False"),
        ("a,hi\na,bye\n", {"header": False}, "second column varies more"),
        ("Title\nhi,a\nho,b\n", {"header": False}, "line 2: 2 fields where the first row has 1"),
        ("1,hi,a\n", {"header": False}, "a position from 1 to 3"),
    ],
)
def test_columns_without_a_header_are_not_guessed(content, options, message):
    with pytest.raises(InputError, match=message):
        rows(save("a.csv", content), **options)


def test_lines_that_look_like_a_table_get_a_warning():
    with pytest.warns(IlkWarning, match="looks like a table.*header=False"):
        assert texts(save("a.txt", "ham\thi\n" * 3)) == ["ham\thi"] * 3


def test_empty_fields_past_the_header_are_dropped():
    found = pairs(save("a.csv", STATEMENT), text=("payee",), label="kind")
    assert found == [("BAKER", ("food",)), ("BUS", ())]


def test_short_last_lines_are_left_out_and_named():
    save("a.csv", f"{STATEMENT}\nBalance;7,00\nThank you\n\n")
    with pytest.warns(IlkWarning, match=r"line 7 \('Balance 7,00'\), line 8 \('Thank you'\)"):
        assert texts("a.csv", text=("payee",)) == ["BAKER", "BUS"]


def test_a_short_line_before_more_rows_is_refused():
    with pytest.raises(InputError, match="line 6: 2 fields where the header names 4"):
        rows(save("a.csv", f"{STATEMENT}Balance;7,00\n3.2.;CAFE;-1,00;food\n"), text=("payee",))


def test_a_summary_table_above_the_header_is_passed_over():
    save("a.csv", 'Payee,,Sum\nOpening,,"1,000"\n\nDate,Payee,Amount,Balance\n1/2,BAKER,-3,997\n')
    assert texts("a.csv", text=("payee",)) == ["BAKER"]
    save("a.csv", 'text,n\n"Call or\n\ntext,mail,write\nme",1\n')
    assert texts("a.csv") == ["Call or\n\ntext,mail,write\nme"]


def test_a_missing_column_lists_the_header_and_not_the_details_above_it():
    with pytest.raises(InputError, match="'Date', 'Payee', 'Amount', 'Kind'"):
        rows(save("a.csv", STATEMENT))


def test_parquet_times_in_nanoseconds_are_read_without_pandas():
    time, count = pyarrow.timestamp("ns"), 86_400 * 10**9 + 123_456_789
    columns = {
        "text": ["hi"],
        "at": pyarrow.array([count], pyarrow.timestamp("ns", "UTC")),
        "round": pyarrow.array([0], time),
        "inside": pyarrow.array([[{"at": count}]], pyarrow.list_(pyarrow.struct([("at", time)]))),
        "took": pyarrow.array([1_001], pyarrow.duration("ns")),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "a.parquet")
    code = """
import json, sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas())
from ilk.io import open_table
print(json.dumps([row.fields for row in open_table("a.parquet")]))
"""
    expected = {
        "text": "hi",
        "at": "1970-01-02T00:00:00.123456789+00:00",
        "round": "1970-01-01T00:00:00",
        "inside": [{"at": "1970-01-02T00:00:00.123456"}],
        "took": "0:00:00.000001",
    }
    assert json.loads(subprocess.check_output([sys.executable, "-c", code])) == [expected]
    assert rows("a.parquet")[0].fields == expected


@pytest.mark.parametrize("suffix", ["txt", "csv", "jsonl", "json", "yml"])
def test_an_endless_line_is_refused_at_the_limit(suffix, monkeypatch):
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 2_000_000)
    monkeypatch.setattr(limits, "DOCUMENT_CHARACTERS", 2_000_000)
    name = save(f"a.{suffix}.gz", gzip.compress(b"x" * 2**20) * 200)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 2,000,000 characters"):
            rows(name)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [1, 2, 3, 7])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rows_do_not_depend_on_where_the_reads_end(size, encoding, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", size)
    save("a.csv", 'Title\r\n\r\ntext,label\r\n"é\r\n😀",a\r\n\r\n\'=1,b\r"x\ny",c'.encode(encoding))
    assert [row[:3] for row in rows("a.csv", encoding=encoding)] == [
        (4, "é\r\n😀", ("a",)),
        (7, "=1", ("b",)),
        (8, "x\ny", ("c",)),
    ]
