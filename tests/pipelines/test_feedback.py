"""Feedback: what is learned, what is counted, and what calibrates."""

import csv
import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

import ilk
from ilk.pipelines import checks, quality
from ilk.records import is_due_for_check, sampling_hash
from ilk.storage import open_storage

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def texts_that(count, test, about="invoice"):
    numbered = (f"my {about} number {n}" for n in itertools.count())
    return list(itertools.islice(filter(test, numbered), count))


def due(count, about="invoice"):
    return texts_that(count, is_due_for_check, about)


def odd(count):
    """Neither due for a check, nor held out when checked."""
    return texts_that(count, lambda text: sampling_hash(text) % 2)


def sample_of(store, name="tickets"):
    with open_storage(store.path).reading() as transaction:
        return transaction.table(transaction.find(name)).sample()


@pytest.fixture
def tickets(store):
    texts, labels = ["my invoice", "my bill", "my parcel"], ["billing", "billing", "delivery"]
    return store.build("tickets", texts, labels, metadata=[{"tenant": n} for n in "aba"])


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(checks, "RECALIBRATE_EVERY", 20)
    monkeypatch.setattr(checks, "MAX_SAMPLE", 30)


def test_a_twentieth_of_the_texts_is_due_for_a_check(tickets):
    assert np.mean([is_due_for_check(f"order {n}") for n in range(20_000)]) == pytest.approx(
        0.05, abs=0.005
    )
    answers = tickets.classify(due(1) + odd(1))
    assert [each.to_dict()["due_for_check"] for each in answers] == [True, False]
    assert answers.to_frame()["due_for_check"].tolist() == [True, False]


@pytest.mark.parametrize(("count", "total"), [(0, 1), (19, 20), (500, 500), (475, 500)])
def test_the_interval_is_wilsons(count, total):
    share, expected = (
        ilk.Share.of(count, total),
        binomtest(count, total).proportion_ci(0.95, "wilson"),
    )
    assert (share.low, share.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_mistakes_are_learned_as_one_edit_and_count_for_no_figure(tickets):
    texts = odd(4)
    labels, answers = ["billing", "delivery", "delivery", ""], ["billing", "billing", None, None]
    with pytest.warns(ilk.IlkWarning, match="1 row with no text or no decision"):
        done = tickets.feedback(texts, labels, answers=answers)
    assert (done.decisions, done.mistakes, done.checked, done.revision) == (3, 2, 0, 2)
    assert [each.label for each in tickets.classify(texts[1:3])] == ["delivery"] * 2
    assert tickets.quality() == ilk.Quality(0, None, None, None)
    assert len(tickets.undo().removed) == 2


def test_the_answer_comes_from_the_prediction_or_is_computed_now(tickets):
    (before,) = tickets.classify(["my bill"])
    assert tickets.feedback(["my bill"], ["delivery"]).changed
    assert tickets.feedback(["my bill"], ["delivery"]).mistakes == 0
    assert tickets.feedback([before], ["delivery"]).mistakes == 1


def test_checks_give_the_figures_once_each_and_are_not_learned(tickets, files_of, store):
    texts = due(5) + odd(1)
    labels = ["billing", "billing", "delivery", None, "billing", "billing"]
    answers = ["billing"] * 4 + [None, "billing"]
    before = files_of(store)
    foreseen = tickets.feedback(texts, labels, answers=answers, dry_run=True)
    assert files_of(store) == before
    for _ in range(2):
        done = tickets.feedback(texts, labels, answers=answers)
        assert (done.checked, done.mistakes, done.held_out, done.revision) == (5, 3, 3, 1)
    now = ilk.Store(store.path)["tickets"].info().quality
    assert (now.precision, now.answered) == (ilk.Share.of(2, 4), ilk.Share.of(4, 5))
    assert (now, now.precision) == (done.quality, foreseen.quality.precision)


def test_the_figures_follow_the_latest_checks(tickets, monkeypatch):
    monkeypatch.setattr(quality, "WINDOW", 4)
    tickets.feedback(odd(8), ["billing"] * 8, answers=["billing"] * 5 + [None] * 3, checked=True)
    assert tickets.quality().answered == ilk.Share.of(1, 4)


def test_a_list_of_mistakes_counts_for_no_figure(tickets):
    with pytest.warns(ilk.IlkWarning, match="look like corrections"):
        done = tickets.feedback(due(2) + odd(9), ["delivery"] * 11, answers=["billing"] * 11)
    assert (done.checked, len(done.added)) == (0, 11)


def test_a_tenant_learns_all_its_mistakes_and_no_other_tenant_does(tickets, small_sample, store):
    texts = [*due(20), "my bill"]
    done = tickets.feedback(
        texts, ["delivery"] * 21, answers=["billing"] * 21, checked=True, where={"tenant": "a"}
    )
    assert (done.checked, done.changed, sample_of(store).texts) == (21, [], [])
    assert [each.metadata for each in done.added] == [{"tenant": "a"}] * 21


@pytest.mark.parametrize("where", [None, {"tenant": "a"}])
def test_none_of_these_is_learned(tickets, where):
    assert tickets.feedback(odd(1), [None], answers=["billing"], where=where).added
    assert tickets.classify(odd(1), where=where)[0].label is None


def test_a_refused_edit_stores_no_check(tickets):
    tickets.close_labels()
    with pytest.raises(ilk.InputError, match="closed"):
        tickets.feedback(due(2), ["billing", "biling"], answers=["billing"] * 2)
    assert tickets.quality().checked == 0


def test_checks_recalibrate_with_the_wrong_answers_among_them(tickets, small_sample, store):
    texts, labels = due(20), ["billing"] * 15 + ["delivery"] * 5
    assert not tickets.feedback(texts[:10], labels[:10], answers=["billing"] * 10).refitted
    put_off = tickets.feedback(texts[10:], labels[10:], answers=["billing"] * 10, refit=False)
    assert (put_off.refit_due, sample_of(store).texts) == (True, [])
    tickets.relabel(labels=["billing"], to="money")
    assert (tickets.refit(if_due=True), tickets.refit(if_due=True)) == (True, False)
    rule = tickets.info().rejection
    assert (rule.source, rule.texts, len(tickets)) == ("sample", 20, 3)
    assert (
        sorted(e.labels[0] for e in sample_of(store).in_scope) == ["delivery"] * 5 + ["money"] * 15
    )


def test_a_first_sample_waits_until_it_can_show_the_precision(tickets, small_sample):
    tickets.calibrate(precision=0.6)
    texts = due(25)
    assert not tickets.feedback(texts[:24], ["billing"] * 24).refitted
    assert tickets.feedback(texts[24:], ["billing"]).refitted


def test_the_sample_keeps_the_latest_texts(tickets, small_sample, store):
    tickets.calibrate(sample=odd(25))
    texts = due(40)
    assert tickets.feedback(texts[:20], ["billing"] * 20, answers=["billing"] * 20).refitted
    assert len(set(sample_of(store).texts) - set(texts[:20])) == 10
    tickets.feedback(texts[20:], ["billing"] * 19 + [None], answers=["billing"] * 20)
    assert set(sample_of(store).texts) == set(texts[10:])
    assert sample_of(store).out_of_scope == texts[-1:]


def test_own_vectors_wait_with_their_texts(store, small_sample):
    things = store.build("things", ["a", "b"], ["x", "y"], vectors=[[1, 0], [0, 1]])
    for texts in (due(19), due(20)[-1:]):
        vectors = [[1, n / 100] for n in range(len(texts))]
        things.feedback(texts, ["x"] * len(texts), vectors=vectors)
    assert things.info().rejection.texts == 20


def test_several_labels_are_right_if_the_likeliest_is(store):
    tags = store.build("tags", ["my invoice", "my parcel"], [["a", "b"], ["c"]])
    answers = [["b", "a"], ["b", "a"], ["a", "b"], []]
    done = tags.feedback(odd(4), [["a", "b"], ["b"], ["b"], []], answers=answers, checked=True)
    assert (done.mistakes, done.quality.precision) == (2, ilk.Share.of(3, 4))


@pytest.mark.parametrize("how", ["purge", "drop"])
def test_purge_and_drop_erase_a_waiting_text(tickets, store, files_of, how):
    def holds_it():
        return any(b"zanzibar" in content for content in files_of(store).values())

    secret = due(1, "zanzibar")
    tickets.feedback(secret, ["billing"])
    assert holds_it()
    if how == "purge":
        assert not tickets.remove(texts=[secret[0].upper()], purge=True).still_held_by
        assert tickets.quality().checked == 0
    else:
        store.drop("tickets")
    assert not holds_it()


@pytest.mark.parametrize("column", ["decided", "label"])
def test_the_command_reads_an_output_of_classify(tickets, run, tmp_path, column):
    run("classify", "tickets", "my bill", "my parcel", "my invoice", "", "-o", "answers.csv")
    tickets.correct(["my bill"], ["delivery"])  # the file's answer is judged, not today's
    with (tmp_path / "answers.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    decisions = ["billing", "billing", "none", ""]
    rows = [row | {column: label} for row, label in zip(rows, decisions, strict=True)]
    with (tmp_path / "decided.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    command = ("feedback", "tickets", "decided.csv", "--none-label", "none", "--checked")
    assert "--label" in run(*command).error
    done = run(*command, "--label", column, "--json").json
    assert (done["mistakes"], done["replaced"], done["quality"]["precision"]["count"]) == (2, 2, 1)
    assert "33.3" in run("info", "tickets").out


def test_the_command_takes_a_column_of_answers(tickets, run, tmp_path):
    (tmp_path / "a.csv").write_text(
        "text,label,said\nmy bill,billing,\nmy parcel,delivery,delivery\n"
    )
    shown = run("feedback", "tickets", "a.csv", "--answer", "said", "--checked").out
    assert "2: 1 mistake, 2 checks" in shown
    assert "no column 'nope'" in run("feedback", "tickets", "a.csv", "--answer", "nope").error


def test_learned_mistakes_teach_but_do_not_calibrate(topics, topical):
    before = topics.info().rejection.texts
    hard = [f"{text} and also {other}" for text, other in itertools.pairwise(topical[1][0][:40])]
    topics.feedback(hard, ["music"] * len(hard), answers=[None] * len(hard), checked=False)
    topics.refit()
    assert len(topics) == len(topical[0][0]) + len(hard)
    assert topics.info().rejection.texts <= before
