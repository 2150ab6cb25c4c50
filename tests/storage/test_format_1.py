"""A store of format 1, kept as it was written. Every later release must open it whole.

The kept file is never made again. It came from `generate`, by running this module as a script.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import pytest

import ilk
from ilk.storage.sqlite.schema import MIGRATIONS

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

KEPT = Path(__file__).with_name("format-1.sqlite.gz")
SAMPLE = [f"a question about my {thing}" for thing in ("invoice", "parcel", "bill", "order")]


def generate(folder):
    store = ilk.Store(folder)
    texts = ["wrong invoice", "charged twice", "parcel is late", "où est mon colis ?"]
    labels, metadata = ["billing", "billing", "007", "007"], [{"n": n} for n in range(4)]
    tickets = store.build("tickets", texts, labels, metadata=metadata, groups=list("aabb"))
    tickets.calibrate(keep=0.8, sample=SAMPLE, out_of_scope=["who won the cup"])
    tickets.add(["forgot my password"], ["login"], ids=["pw"], refit=False)
    tickets.relabel(labels=["007"], to="delivery", refit=False)
    tickets.remove(["2"], refit=False)
    store.build("tags", ["a", "b"], [["x", "y"], ["y"]], vectors=[[3, 0], [0, 4]])
    store.close()


@pytest.mark.pretrained
@pytest.mark.parametrize("source", ["kept", "generated"])
def test_the_store_opens_whole(store, encoded, source):
    if source == "kept":
        store.path.mkdir()
        (store.path / "ilk.sqlite").write_bytes(gzip.decompress(KEPT.read_bytes()))
    else:
        generate(store.path)
        encoded.clear()
    assert store.names() == ["tags", "tickets"]
    tickets, tags = store["tickets"], store["tags"]
    assert tickets.export() == [
        ilk.Example("wrong invoice", ("billing",), "1", {"n": 0, "group": "a"}),
        ilk.Example("parcel is late", ("delivery",), "3", {"n": 2, "group": "b"}),
        ilk.Example("où est mon colis ?", ("delivery",), "4", {"n": 3, "group": "b"}),
        ilk.Example("forgot my password", ("login",), "pw", {}),
    ]
    assert [entry.action for entry in tickets.log()] == ["remove", "relabel", "add", "build"]
    info = tickets.info()
    assert (info.group, info.rejection.keep, info.rejection.texts) == ("group", 0.8, 4)
    assert tickets.classify(["who won the cup"])[0].reason == "out_of_scope"
    assert set(encoded) <= {"billing"}  # the stored vectors serve; a label's name is not stored

    # Today's encoder must still give the stored vectors, or old and new ones would mix.
    assert tickets.search(["Wrong invoice"])[0].neighbors[0].similarity > 0.99
    assert tickets.classify(["my parcel is so late"])[0].best == "delivery"
    assert tickets.undo().added[0].text == "charged twice"
    assert tickets.add(["new"], ["login"]).added[0].id.startswith("ilk-")
    (nearest, _) = tags.search(["?"], metric="euclidean", vectors=[[1, 0]])[0].neighbors
    assert (nearest.label, nearest.distance) == (["x", "y"], 2)


if __name__ == "__main__":
    if len(MIGRATIONS) != 1:
        sys.exit("this release no longer writes format 1")
    with tempfile.TemporaryDirectory() as scratch:
        generate(scratch)
        KEPT.write_bytes(gzip.compress(Path(scratch, "ilk.sqlite").read_bytes(), mtime=0))
