"""Labels that are not plain names: vectors, class numbers, and a column per label."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from table_files import pairs, rows, save

from ilk.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ("cat", "dog", "fish")


def labels(name, **options):
    return [row.labels for row in rows(name, **options)]


def with_labels(*cells):
    return save("a.tsv", "text\tlabel\n" + "".join(f"x\t{cell}\n" for cell in cells))


@pytest.mark.parametrize("separator", [None, ","])
@pytest.mark.parametrize(
    "cell",
    ["[1, 0, 1]", "[1 0 1]", "[1. 0. 1.]", "[True, False, True]", "1,0,1", "1 0 1", "(1, 0, 1)"],
)
def test_a_one_hot_vector_is_refused_until_its_positions_are_named(cell, separator):
    with pytest.raises(InputError, match=r"line 3: .*one-hot.*label_names="):
        rows(with_labels("", cell), multi_label=separator)
    assert labels("a.tsv", label_names=NAMES, multi_label=separator) == [(), ("cat", "fish")]


@pytest.mark.parametrize("cells", [("[0, 1]", "[1, 0]"), ("[0.2, 0.8]",), ('["0", "0", "1"]',)])
def test_other_vectors_are_refused_too(cells):
    with pytest.raises(InputError, match="one-hot"):
        rows(with_labels(*cells))


def test_lists_of_class_numbers_are_not_vectors():
    assert labels(with_labels("[0, 1]", "[1, 0]", "[2]")) == [("0", "1"), ("1", "0"), ("2",)]
    assert labels(with_labels("[0, 1]", "2", "-1"), label_names=NAMES) == [
        ("cat", "dog"),
        ("fish",),
        (),
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1, 0, 0, 1]", "for each of the 3"),
        ("[0.2, 0.3, 0.5]", "not a 0 or a 1"),
        ("3", "class 3 has no name"),
        ("cat", "no class number"),
    ],
)
def test_a_label_that_the_names_do_not_fit_is_refused(cell, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        rows(with_labels(cell), label_names=NAMES)


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", ""), ("TRUE", "FALSE"), ("x", "")])
def test_each_of_several_flag_columns_is_a_label(yes, no):
    save("a.csv", f"text,Cat,dog,age\na,{yes},{no},3\nb,{yes},{yes},4\nc,{no},{no},5\n")
    assert labels("a.csv", label=("cat", "dog")) == [("Cat",), ("Cat", "dog"), ()]


def test_several_columns_of_names_are_gathered():
    save("a.csv", "text,first,second\na,greet,\nb,yes,thanks\nc,bye,bye\n")
    assert labels("a.csv", label=("first", "second")) == [("greet",), ("yes", "thanks"), ("bye",)]


@pytest.mark.parametrize("cell", ["0.7", "-1", "maybe"])
def test_a_flag_that_is_neither_yes_nor_no_is_refused(cell):
    save("a.csv", f"text,cat,dog\na,1,0\nb,0,1\nc,1,{cell}\n")
    with pytest.raises(InputError, match=f"line 4: 'dog' holds '{cell}'"):
        rows("a.csv", label=("cat", "dog"))


def test_an_object_of_flags_gives_the_labels_that_apply():
    save("a.jsonl", '{"text": "x", "cats": {"cat": 1.0, "dog": 0.0, "fish": true}}')
    assert labels("a.jsonl", label="cats") == [("cat", "fish")]


CLASS = {"names": NAMES, "_type": "ClassLabel"}


def data_set(column, cells, feature):
    features = {"text": {"dtype": "string", "_type": "Value"}, column: feature}
    table = pyarrow.table({"text": ["x"] * len(cells), column: cells})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), "a.parquet")
    return "a.parquet"


@pytest.mark.parametrize("column", ["label", "intent"])
def test_a_hugging_face_class_is_read_by_its_name(column):
    assert labels(data_set(column, [2, -1, 0, None], CLASS)) == [("fish",), (), ("cat",), ()]


@pytest.mark.parametrize(
    "feature",
    [[CLASS], {"feature": CLASS, "_type": "Sequence"}, {"feature": CLASS, "_type": "List"}],
)
def test_a_hugging_face_list_of_classes_is_read_by_their_names(feature):
    assert pairs(data_set("labels", [[1, 0], []], feature)) == [("x", ("dog", "cat")), ("x", ())]


def test_a_hugging_face_class_without_a_name_is_refused():
    with pytest.raises(InputError, match=r"a\.parquet.*class 3 has no name"):
        rows(data_set("label", [3], CLASS))
