import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from ilk.cli import cli

DOCS = Path(__file__).parents[2] / "docs"
PETS = (
    "id,text,label,tenant\na,my cat purrs,pet,A\nb,the dog barks,pet,A\nc,the bus is late,car,B\n"
)


@pytest.fixture
def pets(run):
    Path("pets.csv").write_text(PETS)
    assert run("build", "pets", "pets.csv", "--id", "id").status == 0


def rows_of(file):
    with Path(file).open(newline="", encoding="utf-8") as opened:
        return list(csv.DictReader(opened))


@pytest.mark.pretrained
def test_the_demo_classifies_rejects_and_can_be_run_again(run):
    assert [line["label"] for line in run("demo", "--json").lines] == [
        "billing",
        "delivery",
        "login",
        None,
    ]
    again = run("demo")
    assert (again.status, again.err) == (0, "")
    assert "none of these" in again.out


def test_results_have_the_documented_fields(run, pets):
    kept, empty = run(
        "classify", "pets", "a kitten purrs", "", "--explain", "-k", 1, "--json"
    ).lines
    assert (kept["label"], kept["best"], kept["reason"], kept["revision"]) == (
        "pet",
        "pet",
        None,
        1,
    )
    assert kept["probabilities"]["pet"] == kept["probability"]
    assert kept["neighbors"][0].keys() == {"id", "text", "label", "similarity", "metadata"}
    assert (empty["label"], empty["best"], empty["reason"]) == (None, None, "empty")
    found = run(
        "search", "pets", "cat", "--metric", "euclidean", "--where", "tenant=B", "--json"
    ).json
    assert [(n["id"], "distance" in n) for n in found["neighbors"]] == [("c", True)]
    assert run("export", "pets").lines[2] == {
        "id": "c",
        "text": "the bus is late",
        "label": "car",
        "metadata": {"tenant": "B"},
    }
    assert run("list", "--json").json["collections"][0]["labels"] == {"pet": 2, "car": 1}
    assert "too few examples" in run("info", "pets").out


def test_a_files_columns_are_carried_and_its_rows_stay_in_order(run, full_store):
    Path("in.csv").write_text(
        'Ticket,Text,Label\n007,I was charged twice,old\n8,,x\n9,"my parcel\nis late",y\n'
    )
    assert run("classify", "support", "-i", "in.csv", "-o", "out.csv") == (0, "", "")
    shown = [(r["Ticket"], r["input_Label"], r["label"], r["reason"]) for r in rows_of("out.csv")]
    assert shown == [
        ("007", "old", "billing", ""),
        ("8", "x", "", "empty"),
        ("9", "y", "delivery", ""),
    ]
    lines = run("classify", "support", "-i", "in.csv", "--json").lines
    assert [line["Ticket"] for line in lines] == ["007", "8", "9"]
    assert (
        lines[0]["probability"]
        == full_store["support"].classify(["I was charged twice"])[0].probability
    )


def test_a_bad_row_names_its_line_and_leaves_the_old_output(run, pets):
    Path("in.jsonl").write_text('{"text": "cat"}\n{"text": "\\ud800"}\n')
    Path("out.csv").write_text("precious")
    assert "line 2" in run("classify", "pets", "-i", "in.jsonl", "-o", "out.csv").error
    assert Path("out.csv").read_text() == "precious"


def test_texts_stay_text_in_a_terminal_and_a_spreadsheet(run, pets):
    hostile = ["=1+1", "[red]x[/red]", "<script>", "\x1b[2Jcleared\x9b"]
    run("add", "pets", "--example", hostile[3], "[bold]\x1b[31m")
    for command in (
        ("classify", "pets", *hostile, "--explain"),
        ("search", "pets", *hostile),
        ("info", "pets"),
    ):
        out = run(*command).out
        assert "[bold]\\x1b[31m" in out
        assert not re.search("[\x1b\x9b]", out)
    assert "[red]x[/red]" in run("classify", "pets", *hostile).out
    run("classify", "pets", *hostile[:3], "-o", "out.xlsx")
    cell = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    run("classify", "pets", *hostile[:3], "-o", "out.csv")
    assert not rows_of("out.csv")[0]["text"].startswith("=")


def test_edits_print_what_they_did(run, pets):
    Path("more.csv").write_text("id,text,label\nb,the puppy barks,pet\nd,a red van,car\n")
    added = run("add", "pets", "more.csv", "--id", "id")
    assert "1 added, 1 replaced, 0 removed" in added.out
    assert "relabel" in run("add", "pets", "--example", "a red van", "pet").err
    assert run("relabel", "pets", "--example", "a red van", "van", "--json").json["replaced"] == 2
    assert run("relabel", "pets", "--label", "van", "car", "--json").json["replaced"] == 2
    assert (
        run("relabel", "pets", "--id", "a", "cat", "--json").json["difference"][0]["after"]["label"]
        == "cat"
    )
    assert run("remove", "pets", "a", "b", "--json").json["removed"] == 2
    assert run("undo", "pets", "--json").json["added"] == 2
    assert [line["action"] for line in run("log", "pets", "--json").lines][:3] == [
        "undo",
        "remove",
        "relabel",
    ]
    assert "remove (undone)" in run("log", "pets").out
    assert re.search(
        r"~ +a +cat -> pet +my cat purrs", run("sync", "pets", "pets.csv", "--id", "id").out
    )
    assert run("refit", "pets", "--json").json["freshness"]["changed_texts"] == 0


@pytest.mark.pretrained
def test_a_dry_run_shows_flips(run, full_store):
    Path("traffic.txt").write_text("how to bake a loaf\nI was charged twice\n")
    arguments = ("add", "support", "--example", "How do I bake bread", "recipes", "--dry-run")
    result = run(*arguments, "--against", "traffic.txt", "--json").json
    assert result["flips"] == [{"text": "how to bake a loaf", "before": None, "after": "recipes"}]
    assert "1 answer would flip" in run(*arguments, "--against", "traffic.txt").out
    assert full_store["support"].revision == 1


def test_large_losses_need_a_yes(run, pets):
    Path("one.csv").write_text("text,label\nmy cat purrs,pet\n")
    assert "--yes" in run("sync", "pets", "one.csv").error
    assert "--yes" in run("drop", "pets").error
    assert run("sync", "pets", "one.csv", "--yes", "--json").json["removed"] == 2
    assert run("backup", "copy", "--json").json["collections"] == ["pets"]
    assert run("drop", "pets", "--yes").status == 0
    assert run("list", "--json").json == {"collections": []}
    assert "pets" in run("--store", "copy", "list").out


def test_evaluate_can_fail_a_build_and_calibrate_shows_its_cost(run, full_store):
    Path("test.csv").write_text(
        "text,label\nI was charged twice,billing\nmy parcel is late,login\n"
    )
    Path("other.txt").write_text("qzx vvk\n")
    result = run("evaluate", "support", "test.csv", "--out-of-scope", "other.txt", "--json").json
    assert (result["accuracy"], result["out_of_scope_recall"], result["auroc"]) == (0.5, 1, 1)
    assert run("evaluate", "support", "test.csv", "--fail-under", 0.5).status == 0
    failed = run("evaluate", "support", "test.csv", "--fail-under", 0.6)
    assert ("under the required 0.6" in failed.error, "taken for" in failed.out) == (True, True)
    assert re.search(r"90\.\d%.*<- now", run("calibrate", "support", "--keep", 0.9).out)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "parquet"])
def test_a_multi_label_export_with_groups_builds_the_same_collection(run, suffix):
    Path("in.csv").write_text(
        "Subject,Body,tags,user\n=cat,purrs,pet;007,u1\nbus,,car,u2\nhm,,,u2\n"
    )
    options = ("--multi-label", ";", "--group", "user")
    built = run(
        "build", "a", "in.csv", "--text", "subject", "--text", "body", "--label", "tags", *options
    )
    assert "no label on 1 row" in built.err
    run("export", "a", "-o", f"out.{suffix}")
    run("build", "b", f"out.{suffix}", "--id", "id", *options)
    exported = run("export", "a").lines
    assert (exported[0]["text"], exported[0]["label"]) == ("=cat\npurrs", ["007", "pet"])
    assert run("export", "b").lines == exported
    assert run("classify", "b", "=cat\npurrs", "--json").json["label"] in (
        ["007", "pet"],
        ["pet", "007"],
    )


def test_zero_shot_from_options_and_a_file(run):
    Path("labels.csv").write_text("label,description\nT1,late parcels\n")
    run(
        "build",
        "z",
        "--descriptions",
        "labels.csv",
        "--describe",
        "T2=invoices",
        "--describe",
        "weather",
    )
    lines = run("classify", "z", "parcel is late", "my invoice", "rainy weather", "--json").lines
    assert [line["label"] for line in lines] == ["T1", "T2", "weather"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify nope hi", "no collection 'nope'; it has 'pets'"),
        ("classify pets", "either TEXT arguments or --input"),
        ("classify pets hi --method svm", "unknown method 'svm'"),
        ("classify pets hi --metric euclidean", "choose the method knn"),
        ("classify pets -i missing.csv", "missing.csv"),
        ("classify pets hi -o out.doc", "out.doc"),
        ("search pets hi -k 0", "from 1 to 1000"),
        ("search pets hi --where tenant", "not KEY=VALUE"),
        ("build pets pets.csv", "--replace"),
        ("build new pets.csv --text body", "no column 'body'"),
        ("build new pets.csv --id tenant", "line 3 repeats the id 'A'"),
        ("build new pets.csv --keep 95", "fraction"),
        ("build new pets.csv --store pets.csv", "pets.csv"),
        ("build new", "Give a FILE"),
        ("sync pets bare.csv", "no labels; name the label column"),
        ("evaluate pets bare.csv", "no labels"),
        ("remove pets", "no examples are named"),
        ("remove pets zzz", "no example has the id 'zzz'"),
        ("relabel pets", "one of --example"),
        ("relabel pets --id a x --id b y", "once"),
        ("list --store pets.csv", "is a file"),
        ("undo pets", "nothing to undo"),
        ("frobnicate", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(run, pets, store, files_of, arguments, message):
    Path("bare.csv").write_text("text,intent\nmy cat purrs,pet\n")
    before = files_of(store)
    assert message in run(*arguments.split()).error
    assert files_of(store) == before


def test_a_pipe_works_at_both_ends_with_no_heavy_import(full_store):
    script = (
        "import sys; from ilk.cli import main; status = main(sys.argv[1:]);"
        "heavy = {'torch', 'pandas', 'sklearn', 'huggingface_hub', 'onnx'} & set(sys.modules);"
        "sys.exit(str(heavy) if heavy else status)"
    )
    line = [
        sys.executable,
        "-c",
        script,
        "classify",
        "support",
        "-i",
        "-",
        "--json",
        "--store",
        full_store.path,
    ]
    done = subprocess.run(line, input="I was charged twice\n\n", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [json.loads(each)["label"] for each in done.stdout.splitlines()] == ["billing", None]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, **pipes) as process:
        process.stdout.close()
        assert process.communicate(b"refund\n" * 5000)[1] == b""


@pytest.mark.parametrize("name", cli.commands)
def test_every_command_and_option_is_documented(run, name):
    assert f"ilk {name}" in run(name, "--help").out.split("\n", 1)[1]
    assert f"ilk {name}" in (DOCS / "cli.md").read_text()
    pages = (file.read_text() for file in DOCS.glob("*.md"))
    page = "".join(text for text in pages if f"ilk {name}" in text)
    flags = {
        flag for option in cli.commands[name].params for flag in option.opts if flag[:2] == "--"
    }
    assert {flag for flag in flags if flag not in page} == set()


def test_a_multi_label_collection_remembers_its_separator(run):
    Path("in.csv").write_text("text,label\ncheap and good,price;quality\nslow,speed\n")
    run("build", "m", "in.csv", "--multi-label", ";")
    assert run("sync", "m", "in.csv", "--json").json["difference"] == []
    run("add", "m", "--example", "dear and late", "price;speed")
    assert run("export", "m").lines[-1]["label"] == ["price", "speed"]
