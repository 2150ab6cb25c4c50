"""Stores that are built once, and copied for each test that changes one.

With `--fast`, a tiny transformer takes the default encoder's place, in caches of the run's own.
Tests marked `pretrained` or `slow` are left out, as are `SLOW_FILES` and `SLOW_FIXTURES`.
"""

import csv
import itertools
import json
import os
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
import tiny_bert
from hypothesis import HealthCheck, settings

import ilk
from ilk.cli import main
from ilk.data import SUPPORT_MESSAGES, off_topic_texts
from ilk.encoders.source import DEFAULT_MODEL, PINNED

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

TOPICS = {
    "billing": "invoice receipt charge payment bill fee price tax discount coupon balance debt",
    "delivery": "parcel courier package shipment driver tracking postcode box van depot bag crate",
    "login": "password username passcode account lockout token captcha pin session alias code key",
    "garden": "lawn hedge shovel compost tulip hose rake mower seed weed fence shed",
    "kitchen": "oven kettle pan knife fridge toaster blender spoon dish sink stove grater",
    "music": "guitar piano drum violin song album flute concert chord melody trumpet singer",
}
FRAMES = (
    "I have a question about the {} and the {}",
    "can you check my {} or my {}",
    "something is wrong with this {}, maybe the {}",
    "please help, the {} does not match the {}",
    "where do I find the {} for the {}",
)
# They need torch or the public data sets.
SLOW_FIXTURES = {"assert_parity", "bare_model", "data"}
# These are not even imported. They need torch, a browser, a cluster or the pretrained encoder.
SLOW_FILES = {"console", "dask", "folders", "format_2", "hub_models", "openapi"}


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="no download, torch or TensorFlow")


def pytest_configure(config):
    # A shell's background jobs ignore Ctrl-C, and so would the processes that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not config.option.fast or hasattr(config, "workerinput"):  # xdist's workers inherit it
        return
    caches = Path(tempfile.mkdtemp(prefix="ilk-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(caches))
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=f"{caches}/hub", ILK_CACHE=f"{caches}/ilk")
    repository = caches / "hub" / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    by_label = dict(TOPICS)
    for text, label in zip(*read_csv(SUPPORT_MESSAGES), strict=True):
        by_label[label] = f"{by_label.get(label, '')} {text}"
    documents = [*by_label.values(), *off_topic_texts(), *FRAMES]
    tiny_bert.save(repository / "snapshots" / PINNED[DEFAULT_MODEL], documents)


def pytest_ignore_collect(collection_path, config):
    is_slow = collection_path.name in {f"test_{name}.py" for name in SLOW_FILES}
    return True if config.option.fast and is_slow else None  # False would overrule --ignore


def pytest_collection_modifyitems(config, items):
    def is_fast(item):
        markers = {marker.name for marker in item.iter_markers()}
        return not markers & {"pretrained", "slow"} and SLOW_FIXTURES.isdisjoint(item.fixturenames)

    if config.option.fast:
        config.hook.pytest_deselected(items=[item for item in items if not is_fast(item)])
        items[:] = filter(is_fast, items)


def pytest_runtest_teardown(item):
    if item.config.option.fast:
        assert not {"torch", "tensorflow"} & sys.modules.keys(), "mark this test as slow"


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row.get("label") for row in rows]


@pytest.fixture(name="read_csv", scope="session")
def _read_csv():
    return read_csv


@pytest.fixture(scope="session")
def sample(read_csv):
    """The bundled support messages: texts, labels."""
    return read_csv(SUPPORT_MESSAGES)


@pytest.fixture(scope="session")
def topical():
    """Enough easy texts to open the fast lane: (texts, labels) to train on, and to ask."""
    rows = [
        (frame.format(*pair), label)
        for label, words in TOPICS.items()
        for frame, pair in itertools.product(FRAMES, itertools.permutations(words.split(), 2))
    ]
    random.Random(0).shuffle(rows)
    return [tuple(map(list, zip(*part, strict=True))) for part in (rows[:1500], rows[1500:1700])]


@pytest.fixture(scope="session")
def built(tmp_path_factory, sample, topical):
    store = ilk.Store(tmp_path_factory.mktemp("built"))
    store.build("support", *sample)
    store.build("topics", *topical[0])
    store.close()
    return store


@pytest.fixture
def store(tmp_path):
    """An empty store."""
    return ilk.Store(tmp_path / "store")


@pytest.fixture
def full_store(built, tmp_path):
    """A store of this test's own, with the collections `support` and `topics`."""
    return ilk.Store(shutil.copytree(built.path, tmp_path / "store"))


@pytest.fixture
def support(full_store):
    return full_store["support"]


@pytest.fixture
def topics(full_store):
    return full_store["topics"]


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("ILK_DATA"):
        pytest.skip("ILK_DATA does not name a folder of public data sets")
    return Path(os.environ["ILK_DATA"])


@pytest.fixture
def nltk_data(data, monkeypatch):
    import nltk

    monkeypatch.setattr(nltk.data, "path", [str(data / "nltk_data"), *nltk.data.path])


@pytest.fixture(scope="session")
def assert_same():
    """Two lists of predictions have the same labels, and scores equal to 1e-4."""

    def check(first, second):
        assert [(p.label, p.best, p.reason) for p in first] == [
            (p.label, p.best, p.reason) for p in second
        ]
        for one, other in zip(first, second, strict=True):
            assert one.probabilities == pytest.approx(other.probabilities, abs=1e-4)
            assert one.familiarity == pytest.approx(other.familiarity, abs=1e-4)

    return check


@pytest.fixture
def encoded(monkeypatch):
    """Every text that goes through the real model from here on."""
    from ilk.encoders.prepared import PreparedEncoder

    seen, embed = [], PreparedEncoder.embed

    def recording(self, texts, tokens):
        seen.extend(texts)
        return embed(self, texts, tokens)

    monkeypatch.setattr(PreparedEncoder, "embed", recording)
    return seen


@pytest.fixture(scope="session")
def files_of():
    """Every file of a store that holds anything, with its bytes. SQLite's -shm holds only locks."""

    def read(store):
        files = (path for path in store.path.rglob("*") if path.is_file() and path.stat().st_size)
        return {path: path.read_bytes() for path in files if not path.name.endswith("-shm")}

    return read


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.lines
        return only

    @property
    def error(self):
        """The one line of a failure."""
        assert self.status != 0
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs `ilk` in this test's folder, on the store of the fixtures above."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ILK_STORE", str(tmp_path / "store"))

    def invoke(*arguments):
        capsys.readouterr()
        return Ran(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return invoke
