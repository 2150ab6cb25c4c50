"""Tuning, on a tiny random model: it starts out knowing nothing, so any learning shows."""

import random
import shutil
import sqlite3
import string

import numpy as np
import pytest

import ilk
from ilk.classifiers.folds import NEVER
from ilk.encoders import fine_tune
from ilk.pipelines import tune
from ilk.text.keys import text_keys

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def rows(count, seed):
    """A text's label is the half of the alphabet that its second letter is in."""
    chance = random.Random(seed)
    texts = [" ".join(chance.choices(string.ascii_lowercase, k=3)) + " card" for _ in range(count)]
    return texts, ["early" if text[2] < "n" else "late" for text in texts]


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ILK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(fine_tune, "LEARNING_RATE", 3e-3)
        patch.setattr(fine_tune, "TOKEN_DROPOUT", 0)
        yield


@pytest.fixture(scope="module")
def original(tiny_model, tmp_path_factory):
    """A store with two like collections, of which `tuned` is, and what the tuning reported."""
    store, model = ilk.Store(tmp_path_factory.mktemp("tuning")), str(tiny_model())
    for name in ("tuned", "other"):
        store.build(name, *rows(400, 0), encoder=model)
    return store, store["tuned"].tune()


@pytest.fixture
def copy(original, tmp_path):
    return ilk.Store(shutil.copytree(original[0].path, tmp_path / "store"))


def stored_encoders(store):
    with sqlite3.connect(store.path / "ilk.sqlite") as connection:
        return connection.execute("SELECT count(*) FROM encoders").fetchone()[0]


def test_it_gains_on_texts_that_it_has_not_seen(original, copy):
    result, test = original[1], rows(300, 1)
    assert result.adopted
    assert result.after > result.before
    assert result.held_out + result.trained_on == copy["tuned"].info().distinct_texts
    assert copy["tuned"].evaluate(*test).accuracy > copy["other"].evaluate(*test).accuracy + 0.03
    assert copy["tuned"].summary().encoder.startswith("tuned:")
    assert (copy["other"].revision, copy["tuned"].log()[0].action) == (1, "tune")


def test_the_tuned_collection_needs_no_torch_and_no_cache(copy, run_python, tmp_path):
    script = f"""
import sys, ilk
tuned = ilk.Store({str(copy.path)!r})["tuned"]
tuned.add(["refund refund"], ["refund"])
tuned.refit()
assert [p.best for p in tuned.classify(["z a z card", "refund refund"])] == ["early", "refund"]
assert "torch" not in sys.modules
"""
    run_python(script, ILK_CACHE=tmp_path / "empty")
    assert not (tmp_path / "empty").exists()


def test_every_refit_calibrates_on_unseen_texts_alone(original, copy):
    tuned, result = copy["tuned"], original[1]
    assert (tuned._handle.snapshot().model.folds != NEVER).sum() == result.held_out
    model = tuned._handle.snapshot().model
    seen = set(model.segment.keys[model.folds == NEVER])
    old = next(e for e in tuned.export() if text_keys([e.text])[0] in seen)
    tuned.add([old.text.upper() + "!", "a the refund"], [old.labels[0], "early"])
    tuned.refit()
    model = tuned._handle.snapshot().model
    near_copy, new = model.folds[
        model.points.index.locate(text_keys([old.text.upper() + "!", "a the refund"]))
    ]
    assert (near_copy, new != NEVER) == (NEVER, True)
    assert (model.folds != NEVER).sum() == result.held_out + 1


def test_undo_goes_back_in_turn(copy, assert_same, run):
    tuned, asked = copy["tuned"], rows(20, 2)[0]
    tuned.add(["my refund"], ["refund"])
    tuned.undo()
    assert tuned.undo(dry_run=True).refitted
    assert stored_encoders(copy) == 1
    assert run("undo", "tuned").status == 0
    assert_same(tuned.classify(asked), copy["other"].classify(asked))
    assert stored_encoders(copy) == 0
    with pytest.raises(ilk.InputError, match="nothing to undo"):
        tuned.undo()


def test_texts_with_no_label_are_held_out_like_the_rest_and_undo_restores_a_threshold(copy):
    texts, labels = rows(400, 0)
    tags = [["early"] * (label == "early") for label in labels]
    encoder = copy["other"].summary().encoder
    tagged = copy.build("tags", texts, tags, multi_label=True, encoder=encoder)
    tagged.calibrate(threshold=0.3)
    assert tagged.tune().adopted
    model = tagged._handle.snapshot().model
    bare = model.label_counts.counts.sum(axis=1) == 0
    assert bare[model.folds != NEVER].mean() == pytest.approx(bare.mean(), abs=0.03)
    assert tagged.info().rejection.source == "folds"
    tagged.undo()
    assert tagged.info().rejection.threshold == 0.3


def test_a_tuning_that_is_worse_or_interrupted_changes_nothing(copy, files_of, monkeypatch, run):
    def interrupt(stage, done, total):
        if stage == "Tuning" and done > 50:
            raise KeyboardInterrupt

    before = files_of(copy)
    with pytest.raises(KeyboardInterrupt):
        copy["other"].tune(progress=interrupt)
    result = run("tune", "tuned", "--minutes", 1e-9, "--json").json
    assert (result["adopted"], result["epochs"] < 1) == (False, True)
    assert result["after"] < result["before"]
    assert files_of(copy) == before


def test_groups_are_held_out_whole_and_a_lone_example_never(support):
    support.add(["my lawyer will write"], ["legal"], refit=False)
    support.refit()
    snapshot = support._handle.snapshot()
    count = len(snapshot.points.index)
    fold_groups = tune.FoldGroups(np.arange(count) // 3, np.arange(count), np.arange(count))
    held = tune._hold_out(snapshot.points, fold_groups, np.ones(count, bool), False)
    assert held.sum() == pytest.approx(0.2 * count, abs=3)
    assert not set(fold_groups.groups[held]) & set(fold_groups.groups[~held])
    assert (snapshot.points.counts.T @ ~held > 0).all()


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        ({"labels": ["a", "b"]}, {}, "held out"),
        ({"labels": ["a", "a"]}, {}, "two labels"),
        ({"labels": ["a", "b"], "vectors": [[1, 0], [0, 1]]}, {}, "only a transformer"),
        ({"labels": ["a", "b"]}, {"minutes": 0}, "above 0"),
    ],
)
def test_what_cannot_be_tuned_is_refused(copy, build, options, message):
    encoder = None if "vectors" in build else copy["other"].summary().encoder
    with pytest.raises(ilk.InputError, match=message):
        copy.build("small", ["my card", "the refund"], encoder=encoder, **build).tune(**options)
