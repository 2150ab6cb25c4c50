"""Any series of edits, undos and reopenings, against a plain in-memory model."""

import tempfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

WORDS = ["cat", "dog", "bus", "rain", "piano", "tax", "soup", "moon", "shoe", "👍"]
texts, labels = st.sampled_from(WORDS), st.sampled_from("abcd")
rows = st.lists(st.tuples(texts, st.none() | labels), min_size=1, max_size=4)


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.collection = ilk.Store(self.folder.name).build("c", WORDS[:6], list("aabbcc"))
        self.watcher = ilk.Store(self.folder.name)["c"]
        self.state = dict(zip("123456", zip(WORDS, "aabbcc", strict=False), strict=True))
        self.past, self.used, self.revision = [], set(self.state), 1

    def teardown(self):
        self.folder.cleanup()

    def expect(self, state):
        if state != self.state:
            self.past.append(self.state)
            self.state, self.revision = state, self.revision + 1

    def fresh(self, edit):
        ids = [example.id for example in edit.added]
        assert self.used.isdisjoint(ids)
        self.used.update(ids)
        return ids

    def some(self, data, values):
        return data.draw(st.sampled_from(sorted(values)))

    @rule(rows=rows, refit=st.booleans())
    def add(self, rows, refit):
        edit = self.collection.add(*zip(*rows, strict=True), refit=refit)
        self.expect(self.state | dict(zip(self.fresh(edit), rows, strict=True)))

    @rule(data=st.data(), text=texts, label=labels)
    def replace(self, data, text, label):
        identity = self.some(data, self.used)
        self.collection.add([text], [label], ids=[identity], refit=False)
        self.expect(self.state | {identity: (text, label)})

    @precondition(lambda self: len(self.state) > 1)
    @rule(data=st.data())
    def remove(self, data):
        identity = self.some(data, self.state)
        self.collection.remove([identity], refit=False)
        self.expect({key: row for key, row in self.state.items() if key != identity})

    @rule(data=st.data(), new=labels)
    def relabel_text(self, data, new):
        text = self.some(data, {row[0] for row in self.state.values()})
        self.collection.relabel(texts=[text], to=new, refit=False)
        self.expect({key: (t, new if t == text else old) for key, (t, old) in self.state.items()})

    @precondition(lambda self: any(label for _, label in self.state.values()))
    @rule(data=st.data(), new=labels)
    def merge(self, data, new):
        old = self.some(data, {label for _, label in self.state.values() if label})
        self.collection.relabel(labels=[old], to=new, refit=False)
        self.expect({key: (t, new if was == old else was) for key, (t, was) in self.state.items()})

    @rule(rows=rows)
    def sync(self, rows):
        self.fresh(self.collection.sync(*zip(*rows, strict=True), force=True, refit=False))
        state = {e.id: (e.text, e.label()) for e in self.collection.export()}
        assert Counter(state.values()) == Counter(rows)
        assert all(self.state[key][0] == state[key][0] for key in state if key in self.state)
        self.expect(state)

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        self.collection.undo(refit=False)
        self.state, self.revision = self.past.pop(), self.revision + 1

    @rule()
    def reopen(self):
        self.collection = ilk.Store(self.folder.name)["c"]

    @invariant()
    def the_store_is_the_model(self):
        assert {e.id: (e.text, e.label()) for e in self.watcher.export()} == self.state
        found = self.watcher.search(["cat"], k=1000)[0].neighbors
        assert {n.id: (n.text, n.label) for n in found} == self.state

    @invariant()
    def answers_follow_the_model(self):
        live = {label for _, label in self.state.values() if label} or {"match"}
        ours, theirs = self.collection.classify(WORDS), self.watcher.classify(WORDS)
        for answer, other in zip(ours, theirs, strict=True):
            assert (answer.revision, set(answer.probabilities)) == (self.revision, live)
            assert answer.probabilities == pytest.approx(other.probabilities, abs=1e-4)
            assert np.isclose(sum(answer.probabilities.values()), 1, atol=1e-4)
            if votes := Counter(n for text, n in self.state.values() if n and text == answer.text):
                assert votes[answer.label] == max(votes.values())


TestEdits = pytest.mark.slow(Edits.TestCase)
TestEdits.settings = settings(max_examples=20, stateful_step_count=15)
