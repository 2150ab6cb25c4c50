"""Files on their way through the commands: doubtful labels, ilk's own outputs, and pipes."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ilk

TEXTS = ["my cat purrs", "the dog barks", "the cat chases the dog"]
ONE_HOT = [[1, 0], [0, 1], [1, 1]]
NAMED = [["cat"], ["dog"], ["cat", "dog"]]


def write(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
    return name


def exported(run, name):
    return [line["label"] for line in run("export", name).lines]


@pytest.mark.parametrize("vectors", [ONE_HOT, np.array(ONE_HOT, bool), np.array(ONE_HOT, "f4")])
def test_one_hot_labels_in_python_need_their_names(store, vectors):
    with pytest.raises(ilk.InputError, match=r"one-hot.*label_names="):
        store.build("pets", TEXTS, vectors)
    pets = store.build("pets", TEXTS, vectors, label_names=["cat", "dog"])
    assert [list(example.labels) for example in pets.export()] == NAMED
    for call in (pets.add, pets.correct, pets.evaluate):
        with pytest.raises(ilk.InputError, match="one-hot"):
            call(TEXTS, vectors)


def test_one_hot_labels_in_a_file_need_their_names(run):
    records = ({"text": text, "label": label} for text, label in zip(TEXTS, ONE_HOT, strict=True))
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert "--label-names first,second" in run("build", "pets", "a.jsonl").error
    run("build", "pets", "a.jsonl", "--label-names", "cat, dog")
    assert exported(run, "pets") == NAMED


def test_a_column_for_each_label_builds_a_multi_label_collection(run):
    rows = [(text, *flags) for text, flags in zip(TEXTS, ONE_HOT, strict=True)]
    write("a.csv", [("text", "cat", "dog"), *rows])
    run("build", "pets", "a.csv", "--label", "cat", "--label", "dog")
    assert [(e["label"], e["metadata"]) for e in run("export", "pets").lines] == [
        (labels, {}) for labels in NAMED
    ]


@pytest.mark.parametrize(
    "command",
    [
        "build a a.csv --id x --id y",
        "classify a hi -o a.csv --output b.csv",
        "evaluate a a.csv --out-of-scope b.txt --out-of-scope c.txt",
    ],
)
def test_an_option_that_takes_one_value_is_not_repeated(run, command):
    assert f"Give {command.split()[-2]} once" in run(*command.split()).error


def test_a_file_without_a_header_keeps_its_first_row(run):
    write("a.csv", [("cat", 7, TEXTS[0]), ("dog", 8, TEXTS[1])])
    assert "--no-header" in run("build", "pets", "a.csv").error
    run("build", "pets", "a.csv", "--no-header", "--text", 3, "--label", 1)
    assert exported(run, "pets") == ["cat", "dog"]


@pytest.mark.parametrize("command", ["classify support café", "export support", "audit support"])
def test_output_can_be_written_for_excel(run, full_store, command):
    assert run(*command.split(), "-o", "a.csv", "--output-encoding", "utf-8-sig").status == 0
    content = Path("a.csv").read_bytes().decode()
    assert (content[0], content.count("\ufeff")) == ("\ufeff", 1)


@pytest.mark.parametrize("command", ["evaluate", "add", "sync"])
@pytest.mark.parametrize(
    ("column", "advice"), [("Label", "--label input_Label"), ("team", "--label ('team')")]
)
def test_the_answers_of_classify_are_not_taken_for_the_truth(run, support, command, column, advice):
    write("a.csv", [("text", column), ("charged twice", "billing"), ("a late parcel", "login")])
    run("classify", "support", "-i", "a.csv", "-o", "out.csv")
    assert advice in run(command, "support", "out.csv").error
    assert support.revision == 1


def test_the_output_of_classify_is_read_once_a_column_is_named(run, support):
    write("a.csv", [("text", "label"), ("charged twice", "billing"), ("a late parcel", "login")])
    run("classify", "support", "-i", "a.csv", "-o", "out.jsonl")
    for column, accuracy in (("input_label", 0.5), ("label", 1)):
        ran = run("evaluate", "support", "out.jsonl", "--label", column, "--json")
        assert ran.json["accuracy"] == accuracy


@pytest.mark.parametrize("suffix", ["csv", "json", "xlsx", "parquet"])
def test_syncing_an_export_changes_nothing(run, store, suffix):
    metadata = [{"user": 1, "id": 1}, {"user": None}, {"user": "ann", "tags": ["x"]}, {"user": 2}]
    store.build("pets", [*TEXTS, TEXTS[0]], [*NAMED, "cat"], metadata=metadata, groups="user")
    run("export", "pets", "-o", f"a.{suffix}")
    assert run("sync", "pets", f"a.{suffix}", "--json").json["difference"] == []


def test_a_files_own_id_column_stays_metadata_in_a_sync(run):
    rows = [("id", "text", "label"), (1, TEXTS[0], "cat"), (2, TEXTS[1], "dog")]
    run("build", "pets", write("a.csv", rows))
    write("a.csv", [*rows, (9, TEXTS[2], "cat")])
    (change,) = run("sync", "pets", "a.csv", "--json").json["difference"]
    assert change["after"]["metadata"] == {"id": "9"}


def test_a_label_for_every_row_is_named_as_a_likely_id_column(run):
    write("a.csv", [("key", "text"), *((f"T-{n}", f"ticket {n}") for n in range(24))])
    warning = run("build", "a", "a.csv", "--label", "key").err
    assert "24 rows have 24 different labels, such as 'T-0', so these look like ids" in warning


def test_one_warning_names_every_spelling_and_its_command_merges_them(run):
    odd = ["late fee.", "Late_Fee", "\uff43\uff41\uff46\uff45", "cafe\u200b", "café"]
    labels = [*odd, "late fee", "late fee", "cafe", "cafe"]
    write("a.csv", [("text", "label"), *((f"text {n}", each) for n, each in enumerate(labels))])
    (warning,) = [e for e in run("build", "my shop", "a.csv").err.splitlines() if "merge" in e]
    assert all(repr(label) in warning for label in labels)
    for command in warning.partition("run: ")[2].split(" && "):
        assert run(*shlex.split(command)[1:]).status == 0
    assert set(exported(run, "my shop")) == {"late fee", "cafe"}


def test_labels_that_only_look_alike_get_no_warning(store, recwarn):
    labels = ["C", "C++", "C#", "1", "-1", "1.5", "15", "1-5", "A-", "A", "?", "!"]
    store.build("a", [f"text {n}" for n in range(len(labels))], labels)
    assert [each for each in recwarn if "merge" in str(each.message)] == []


def test_stream_batches_answers_each_batch_before_it_reads_on(support):
    batches = iter([["charged twice"], [], ["a late parcel", "charged twice"]])
    answers = support.stream_batches(batches)
    assert next(answers) == support.classify(["charged twice"])
    assert next(batches) == []
    support.add(["a late parcel"], ["login"], refit=False)
    assert [(p.text, p.revision) for p in next(answers)] == [
        ("a late parcel", 1),
        ("charged twice", 1),
    ]


@pytest.mark.parametrize(
    ("options", "header", "row"),
    [
        ("", "", "{}\n"),
        ("--json", "", '{{"text": "{}"}}\n\n'),
        ("--output-format csv", "text,n\n", '"{}",1\n'),
    ],
)
def test_a_slow_pipe_gets_each_answer_before_it_sends_more(built, options, header, row):
    line = [sys.executable, "-m", "ilk", "classify", "support", "-i", "-", *options.split()]
    environment = os.environ | {"ILK_STORE": str(built.path), "PYTHONUNBUFFERED": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(line, env=environment, text=True, **pipes) as process:
        process.stdin.write(header)
        for text in ("charged twice", "a late parcel"):
            process.stdin.write(row.format(text))
            process.stdin.flush()
            assert any(text in answer for answer in process.stdout)
    assert process.returncode == 0
