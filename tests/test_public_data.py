"""Guards against losing accuracy, on training and validation splits of public data."""

import numpy as np
import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return ilk.Store(tmp_path_factory.mktemp("public"))


def test_clinc150_is_accurate_honest_and_mostly_on_the_fast_lane(shared, data, read_csv):
    folder = data / "clinc150"
    collection = shared.build("clinc", *read_csv(folder / "train.csv"))
    test = {"out_of_scope": read_csv(folder / "oos_valid.csv")[0]}
    default, slow = (
        collection.evaluate(*read_csv(folder / "valid.csv"), **test, fast_lane=lane)
        for lane in (True, False)
    )
    assert default.accuracy >= max(0.958, slow.accuracy - 0.005)
    assert default.out_of_scope_recall >= max(0.92, slow.out_of_scope_recall - 0.021)
    assert default.auroc >= 0.98
    assert default.kept >= 0.93
    assert default.calibration_error < 0.03
    assert default.fast_lane_share >= 0.7


def test_labels_added_to_banking77_are_recognized_with_no_refit(shared, data, read_csv):
    texts, labels = map(np.array, read_csv(data / "banking77/train.csv"))
    asked = np.arange(len(texts)) % 6 == 0
    late = np.isin(labels, np.unique(labels)[::11])
    collection = shared.build("banking", texts[~asked & ~late], labels[~asked & ~late])
    assert not collection.add(texts[~asked & late], labels[~asked & late]).refitted
    assert collection.evaluate(texts[asked & late], labels[asked & late]).accuracy >= 0.89
    assert collection.evaluate(texts[asked & ~late], labels[asked & ~late]).accuracy >= 0.92
