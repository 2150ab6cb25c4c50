"""An audit's findings, decided in Python or in a spreadsheet, as one edit."""

import csv
from pathlib import Path

import pytest

import ilk
from ilk.pipelines.audit.findings import Decision, Finding
from ilk.reports.sheets import AUDIT_COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def seen(example):
    return Finding(example.id, example.text, example.label())


def write(rows, name="review.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, AUDIT_COLUMNS)
        writer.writeheader()
        writer.writerows(rows)
    return name


def row_of(example, **cells):
    label = example.label()
    return {"id": example.id, "text": example.text, "label": label, "was": label, **cells}


def test_a_review_is_one_edit_that_can_be_repeated_and_undone(support):
    before = support.export()
    decisions = [seen(before[0]).relabel("other"), seen(before[1]).remove()]
    edit = support.review(decisions * 2)
    assert ([new.labels for _, new in edit.changed], edit.removed) == ([("other",)], [before[1]])
    assert support.review(decisions).revision == edit.revision
    support.undo()
    assert support.export() == before


@pytest.mark.parametrize("since", ["relabelled", "reworded", "removed"])
def test_an_example_that_has_changed_since_stops_the_whole_review(support, since):
    one, other = support.export()[:2]
    if since == "removed":
        support.remove([one.id])
    else:
        text, label = ("new words", one.labels) if since == "reworded" else (one.text, "newer")
        support.add([text], [label], ids=[one.id])
    revision = support.revision
    with pytest.raises(ilk.InputError, match=f"id '{one.id}'.*nothing was applied"):
        support.review([seen(other).remove(), seen(one).relabel("stale")])
    assert support.revision == revision


@pytest.mark.parametrize(
    ("decisions", "message"),
    [
        ([{"id": "1"}], r"decisions\[0\] is"),
        ([Decision("1", "a", "b")], "one of the two"),
        ([Decision("1", "a", "b", "c", remove=True)], "one of the two"),
        ([Decision("1", "a", "b", "c"), Decision("1", "a", "b", "d")], "two different decisions"),
        ([Decision("never", "a", "b", remove=True)], "nothing was applied"),
    ],
)
def test_bad_decisions_are_refused(built, decisions, message):
    with pytest.raises(ilk.InputError, match=message):
        built["support"].review(decisions)


def test_from_the_audit_through_a_spreadsheet_and_back(support, run):
    before = support.export()
    wrong = next(label for label in support.summary().labels if label not in before[0].labels)
    support.relabel([before[0].id], to=wrong)
    shown = run("audit", "support", "-o", "review.csv", "--report", "audit.html")
    assert before[0].text in shown.out
    assert "Likely label errors" in Path("audit.html").read_text()
    unedited = run("audit", "support", "--apply", "review.csv")
    assert "decides nothing" in unedited.err
    assert support.revision == 2

    with Path("review.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    accepted = next(row for row in rows if row["id"] == before[0].id)
    removed, changed, skipped = [row for row in rows if row["id"] != before[0].id][:3]
    accepted["decision"], removed["decision"], changed["label"] = " Accept", "remove", "biling"
    skipped |= {"decision": "skip", "label": "ignored"}
    assert run("audit", "support", "--apply", write(rows), "--dry-run", "--json").json["dry_run"]
    applied = run("audit", "support", "--apply", "review.csv", "--json")
    assert (applied.json["revision"], applied.json["replaced"], applied.json["removed"]) == (
        3,
        2,
        1,
    )
    assert "'biling'" in applied.err
    assert support.example(before[0].id) == before[0]
    assert support.example(changed["id"]).labels == ("biling",)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_awkward_values_survive_the_file(store, run, suffix, multi_label):
    from ilk.io import open_table, open_writer

    texts = ["=1+1", "=1+1", "two\r\nlines <b>", "two\r\nlines <b>"]
    labels = [["007", "a;b"], [], ["NA"], ["7"]] if multi_label else ["007", None, "NA", "7"]
    ids = ["007", "7", "-1", "@x"]
    built = store.build("odd", texts, labels, ids=ids, multi_label=multi_label)
    assert run("audit", "odd", "-o", f"out.{suffix}", "--report", "odd.html").status == 0
    assert "<b>" not in Path("odd.html").read_text()
    assert run("audit", "odd", "--apply", f"out.{suffix}", "--json").json["revision"] == 1
    with open_table(f"out.{suffix}") as table, open_writer(f"in.{suffix}", table.columns) as put:
        put(row.fields | {"decision": "remove"} for row in table if row.fields["id"] != "7")
    assert run("audit", "odd", "--apply", f"in.{suffix}", "--json").json["removed"] == 3
    assert [example.id for example in built.export()] == ["7"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"decision": "yes"}, "line 2: the decision is 'yes'"),
        ({"decision": "accept"}, "line 2: 'suggested' is empty"),
        ({"label": ""}, "line 2: 'label' is empty"),
        ({"decision": "accept", "suggested": "a", "label": "b"}, "one of the two"),
        ({"decision": "remove", "id": ""}, "line 2: the id is empty"),
        ({"decision": "remove", "text": "retyped"}, "nothing was applied"),
    ],
)
def test_an_unclear_row_is_named_and_changes_nothing(support, run, cells, message):
    one, other = support.export()[:2]
    file = write([row_of(one) | cells, row_of(other, decision="remove")])
    assert message in run("audit", "support", "--apply", file).error
    assert support.revision == 1


def test_other_files_and_options_are_refused(support, run):
    Path("plain.csv").write_text("text,label\nhello,greeting\n")
    assert "no column 'decision'" in run("audit", "support", "--apply", "plain.csv").error
    assert "go with --apply" in run("audit", "support", "--dry-run").error
    assert "only edits" in run("audit", "support", "--apply", "a.csv", "-o", "b.csv").error


def test_json_lists_the_suspects(support, run):
    suspects = run("audit", "support", "--json", "--top", 3).json["suspect_labels"]
    assert len(suspects) == 3
    assert {"id", "text", "label", "suggested", "score", "likely", "neighbors"} == {*suspects[0]}


def test_a_european_spreadsheets_csv_applies(support, run):
    one = support.export()[0]
    with Path("saved.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, AUDIT_COLUMNS, delimiter=";")
        writer.writeheader()
        writer.writerows([row_of(one, decision="Accept", suggested="café", score="0,97"), {}])
    assert run("audit", "support", "--apply", "saved.csv", "--json").json["replaced"] == 1
    assert support.example(one.id).labels == ("café",)
