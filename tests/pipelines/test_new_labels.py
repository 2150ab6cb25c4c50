"""Edits that create a label, and closed collections."""

import pytest

import ilk
from ilk.storage import embedding_cache

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


@pytest.fixture
def tickets(store):
    texts, labels = ["my invoice", "my bill", "my parcel"], ["billing", "billing", "delivery"]
    return store.build("tickets", texts, labels, metadata=[{"tenant": n} for n in "aba"])


@pytest.mark.parametrize(
    ("label", "near"),
    [("biling", ("billing",)), ("Delviery!", ("delivery",)), ("music", ()), ("bill", ())],
)
def test_an_edit_names_a_new_label_and_its_near_spellings(tickets, label, near):
    for dry_run in (True, False):
        done = tickets.correct(["my fee", "my tax"], [label, "billing"], dry_run=dry_run)
        assert done.new_labels == (ilk.NewLabel(label, near),)
    assert not tickets.add(["my debt"], [label]).new_labels


@pytest.mark.parametrize(
    "change",
    [
        lambda c: c.correct(["my fee", "my tax"], ["billing", "biling"]),
        lambda c: c.correct(["my fee"], ["biling"], dry_run=True),
        lambda c: c.add(["my fee"], ["biling"]),
        lambda c: c.update("1", label="biling"),
        lambda c: c.relabel(["1"], to="biling"),
        lambda c: c.relabel(labels=["billing"], to="biling", where={"tenant": "a"}),
        lambda c: c.sync([*c.export(), ilk.Example("my fee", ("biling",))]),
    ],
)
def test_a_closed_collection_refuses_a_new_label_until_it_is_opened(store, tickets, change):
    ilk.Store(store.path)["tickets"].close_labels()
    with pytest.raises(ilk.InputError, match=r"closed.*'biling' \(spelled nearly like 'billing'"):
        change(tickets)
    assert (tickets.revision, tickets.info().labels_closed) == (1, True)
    tickets.open_labels()
    assert change(tickets).new_labels


def test_a_closed_collection_takes_a_rename_and_an_undo_and_stays_closed(tickets):
    tickets.close_labels()
    assert tickets.relabel(labels=["billing"], to="bilings").new_labels[0].near == ()
    tickets.remove(labels=["delivery"])
    with pytest.raises(ilk.InputError, match="closed"):
        tickets.add(["my van"], ["delivery"], refit=False)
    assert tickets.undo().new_labels == (ilk.NewLabel("delivery", ()),)
    tickets.refit()
    assert tickets.summary().labels_closed


def test_closing_during_an_edit_counts(tickets, monkeypatch):
    embed = embedding_cache.embed

    def closing(*arguments, **options):
        tickets.close_labels()
        return embed(*arguments, **options)

    monkeypatch.setattr(embedding_cache, "embed", closing)
    with pytest.raises(ilk.InputError, match="closed"):
        tickets.correct(["my fee"], ["biling"])


def test_the_commands(tickets, run):
    typo = ("correct", "tickets", "my fee", "biling", "--dry-run")
    assert "New label: 'biling' (spelled nearly like 'billing')." in run(*typo).out
    assert run(*typo, "--json").json["new_labels"] == [{"label": "biling", "near": ["billing"]}]
    closed = {"labels": {"billing": 2, "delivery": 1}, "closed": True}
    assert run("labels", "tickets", "--close", "--json").json == closed
    assert "closed" in run(*typo).error
    assert "not both" in run("labels", "tickets", "--close", "--open").error
    assert run("labels", "tickets", "--open").out.endswith("delivery\nOpen to new labels.\n")
