"""The two jobs. A worker runs the same code on a part as one process does on the whole."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ilk.arrays import Floats
from ilk.classifiers.methods import Method
from ilk.encoders import Encoder, encode
from ilk.errors import missing_extra
from ilk.parallel import batches
from ilk.pipelines.dask.parts import Parts
from ilk.pipelines.dask.payload import Opened, WorkerPayload, pack_collection, pack_encoder
from ilk.records import Prediction
from ilk.runtime.filters import Filter
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query
from ilk.storage.embedding_cache import BatchEncoder

if TYPE_CHECKING:
    from ilk.pipelines.dask.cluster import Cluster

TEXTS_PER_PART = 1_024  # a second or two of one core: little to lose, and little to wait for


def _connect(address: str, payload: WorkerPayload) -> "AbstractContextManager[Cluster]":
    if find_spec("distributed") is None:
        raise missing_extra("a cluster", "dask")
    from ilk.pipelines.dask.cluster import connect

    return connect(address, payload)


def _encode(opened: Opened, texts: list[str]) -> Floats:
    return encode(opened.encoder, texts)


def encoding_on(address: str, encoder: Encoder) -> BatchEncoder:
    def encode_batches(texts: Iterable[str]) -> Iterator[Floats]:
        with _connect(address, pack_encoder(encoder)) as cluster:
            parts = batches(texts, TEXTS_PER_PART)
            yield from cluster.in_order(cluster.submit(_encode, part) for part in parts)

    return encode_batches


@dataclass(frozen=True)
class Question:
    """What is asked of every text."""

    method: Method
    wanted: Filter
    explain: bool
    top: int

    def __call__(self, opened: Opened, texts: list[str]) -> bytes:
        query = Query(opened.handle, opened.handle.snapshot(), self.wanted)
        predictions = query.classify(texts, self.method, self.explain)
        results = [
            each.to_dict(self.top) | {"text": "", "on_fast_lane": each.on_fast_lane}
            for each in predictions
        ]
        return json.dumps(results).encode()


def classify_on(
    address: str, handle: Handle, texts: Iterable[str], question: Question, folder: Path | None
) -> Iterator[Prediction]:
    """Parts that are in `folder` already are read, and the others are written there."""
    # Mistakes and warnings come here and now, not from a worker.
    query = Query(handle, handle.snapshot(), question.wanted)
    list(query.classify([""], question.method))
    entry, payload = pack_collection(handle)
    with handle.storage.reading() as transaction:
        saved = transaction.saved_models(entry).get(question.method.method)
    filters = sorted((key, sorted(values)) for key, values in question.wanted.where or ())
    asked = question.method, filters, sorted(question.wanted.labels or ()), question.explain
    job = entry.fit, entry.revision, saved, asked, question.top
    parts = Parts(folder, job) if folder else None

    def start(cluster: "Cluster", part: list[str]) -> Callable[[], Iterator[Prediction]]:
        path = parts.path(part) if parts else None
        if path and path.exists():
            return lambda: _predictions(part, path.read_bytes())
        return functools.partial(finish, part, path, cluster.submit(question, part))

    def finish(part: list[str], path: Path | None, wait: Callable[[], Any]) -> Iterator[Prediction]:
        content = wait()
        if path:
            Parts.write(path, content)
        return _predictions(part, content)

    with _connect(address, payload) as cluster:
        del payload
        started = (start(cluster, part) for part in batches(texts, TEXTS_PER_PART))
        for predictions in cluster.in_order(started):
            yield from predictions


def _predictions(texts: list[str], content: bytes) -> Iterator[Prediction]:
    for text, result in zip(texts, json.loads(content), strict=True):
        yield Prediction.from_dict(result | {"text": text})
