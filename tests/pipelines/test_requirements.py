"""`evaluate(require=...)` and `evaluate --require`."""

import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

TEXTS, TRUTH = ["my invoice", "my bill", "my parcel"], ["billing", "a>b:c", "a>b:c"]


@pytest.fixture
def tickets(store):
    return store.build("tickets", [*TEXTS, "my guitar"], ["billing", "billing", "a>b:c", "music"])


@pytest.mark.parametrize(
    ("condition", "value", "met"),
    [
        ("accuracy>=0.6", 2 / 3, True),
        (" Accuracy > 0.7", 2 / 3, False),
        ("texts<=3", 3, True),
        ("recall:a>b:c>=0.5", 0.5, True),
        ("recall: a>b:c > 0.5", 0.5, False),
        ("precision:billing<0.6", 0.5, True),
        ("auroc>=0", None, False),
        ("recall:music>=0", None, False),
    ],
)
def test_a_condition_is_judged(tickets, condition, value, met):
    result = tickets.evaluate(TEXTS, TRUTH, require=["kept>=0", condition])
    assert (result.requirements[1].value, result.passed) == (pytest.approx(value), met)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("macro_f1", "not a requirement"),
        ("macro_f1>=nan", "not a requirement"),
        ("macro_f1>=high", "not a requirement"),
        ("macro_f1>=80", "fraction"),
        ("recall>=0.5", "names no figure"),
        ("accuracy:billing>=0.5", "names no figure"),
        ("recall:biling>=0.5", "has the label 'biling'"),
    ],
)
def test_a_condition_that_cannot_be_judged_is_an_error(tickets, condition, message):
    with pytest.raises(ilk.IlkError, match=message):
        tickets.evaluate(TEXTS, TRUTH, require=[condition])


def test_the_command_prints_its_results_and_names_each_failure(tickets, run, tmp_path):
    (tmp_path / "test.csv").write_text("text,label\nmy invoice,billing\nmy parcel,billing\n")
    evaluate = ("evaluate", "tickets", "test.csv", "--json", "--require", "accuracy>=0.5")
    met = {"condition": "accuracy>=0.5", "value": 0.5, "met": True}
    assert run(*evaluate).json["requirements"] == [met]
    failed = run(*evaluate, "--require", "recall:billing>=0.6", "--require", "auroc>0.5")
    assert (failed.status, '"accuracy": 0.5' in failed.out) == (1, True)
    assert "recall:billing>=0.6 does not hold: it is 0.5; auroc>0.5 does not" in failed.err
