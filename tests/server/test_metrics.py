"""The count of answers per label."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ilk.server import metrics


@pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
def test_labels_are_escaped_and_bounded(store, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_LABELS", 2)
    labels, vectors = ['a"} 1\nb\\', "é", "c"], [[1, 0], [0, 1], [-1, 0]]
    things = store.build("things", ["x", "y", "z"], labels, vectors=vectors)
    counter = metrics.Metrics(workers=1)
    for _ in range(2):
        counter.classified("things", things.classify(["x", "y", "z"], vectors=vectors))
    families = text_string_to_metric_families(counter.render({}, {}).decode())
    samples = (each for family in families for each in family.samples)
    counts = {s.labels["label"]: s.value for s in samples if s.name == "ilk_answers_total"}
    assert counts == {labels[0]: 2, "é": 2, "": 2}
