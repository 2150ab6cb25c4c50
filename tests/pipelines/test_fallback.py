"""`classify(fallback=...)`."""

import itertools
import sys

import pytest

import ilk
from ilk.records import is_due_for_check

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

STRANGE = ["song", "tulip", "oven"]
TEXTS, VECTORS = ["bill", *STRANGE], [[1, 0, 0], [0, 0, 1], [0, 0, -1], [-1, 0, 0]]


@pytest.fixture
def tickets(store):
    vectors = [[1, 0, 0], [0, 1, 0]]
    return store.build("tickets", ["invoice", "parcel"], ["billing", "delivery"], vectors=vectors)


def test_only_rejected_texts_are_handed_over_and_each_once(tickets):
    asked = []

    def ask(text):
        asked.append(text)
        return {"song": "music", "oven": 7}.get(text)

    vectors = [*VECTORS, VECTORS[1], [1, 1, 1]]
    answers = tickets.classify([*TEXTS, "song", " "], vectors=vectors, fallback=ask)
    assert [(each.label, each.reason, each.from_fallback) for each in answers] == [
        ("billing", None, False),
        ("music", None, True),
        (None, "unfamiliar", True),
        ("7", None, True),
        ("music", None, True),
        (None, "empty", False),
    ]
    assert (asked, tickets.revision) == (STRANGE, 1)
    assert answers.to_frame()["from_fallback"].sum() == 4
    assert ilk.Prediction.from_dict(answers[1].to_dict()) == answers[1] == answers[1].copy()


@pytest.mark.parametrize("bad", [KeyError, "", ["billing", "delivery"], {"a": 1}, "biling"])
def test_a_failure_loses_no_other_answer(tickets, bad):
    def ask(text):
        if text == "tulip" and bad is KeyError:
            raise KeyError(text)
        return bad if text == "tulip" else "delivery"

    tickets.close_labels()
    with pytest.warns(ilk.IlkWarning, match="failed on 1 of 3 texts"):
        answers = tickets.classify(TEXTS, vectors=VECTORS, fallback=ask, learn=True)
    assert [each.label for each in answers] == ["billing", "delivery", None, "delivery"]
    assert (answers[2].from_fallback, len(tickets)) == (False, 4)


def test_what_is_learned_needs_no_fallback_again(tickets):
    with pytest.warns(ilk.IlkWarning, match="created the labels 'OVEN', 'SONG', 'TULIP'"):
        tickets.classify(TEXTS, vectors=VECTORS, fallback=str.upper, learn=True)
    (again,) = tickets.classify(["tune"], vectors=[[0, 0.1, 1]], fallback=str.upper)
    assert (again.label, again.from_fallback, tickets.quality().checked) == ("SONG", False, 0)
    assert len(tickets.undo().removed) == 3


def test_a_failure_to_learn_loses_no_answer(tickets, monkeypatch):
    def full(*arguments, **options):
        raise ilk.StoreError("the disk is full")

    monkeypatch.setattr(ilk.Collection, "feedback", full)
    with pytest.warns(ilk.IlkWarning, match="learning them failed: the disk is full"):
        answers = tickets.classify(TEXTS, vectors=VECTORS, fallback=str.upper, learn=True)
    assert answers[1].label == "SONG"


def test_a_check_is_counted_and_changes_no_answer(tickets):
    text = next(filter(is_due_for_check, map(str, itertools.count())))
    options = {"fallback": lambda _: "delivery", "learn": True, "check": True}
    (answer,) = tickets.classify([text], vectors=VECTORS[:1], **options)
    assert (answer.label, answer.from_fallback) == ("billing", False)
    assert tickets.quality().precision == ilk.Share.of(0, 1)


@pytest.mark.parametrize(
    "options", [{"learn": True}, {"fallback": "billing"}, {"fallback": str, "check": True}]
)
def test_options_that_do_not_go_together_are_refused(tickets, options):
    with pytest.raises(ilk.InputError, match=r"fallback|learn"):
        tickets.classify(TEXTS, vectors=VECTORS, **options)


def test_the_command_loads_a_function(store, run, tmp_path, monkeypatch):
    store.build("tickets", ["my invoice", "my parcel"], ["billing", "delivery"])
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "help_desk.py").write_text("def ask(text):\n    return 'delivery'\n")
    command = ("classify", "tickets", "my van", "--threshold", "9", "--fallback")
    assert "delivery (fallback)" in run(*command, "help_desk:ask").out
    answer = run(*command, "help_desk:ask", "--learn", "--json").json
    assert (answer["label"], answer["from_fallback"], len(store["tickets"])) == (
        "delivery",
        True,
        3,
    )
    assert "Cannot load" in run(*command, "help_desk:nope").error
