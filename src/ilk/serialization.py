"""Nested dataclasses as plain arrays and JSON. Nothing that is unpacked is ever run."""

import dataclasses
import io
import json
from collections.abc import Collection, Mapping
from typing import Any

import faiss
import numpy as np
import scipy.sparse as sp


def pack(value: Any, arrays: dict[str, Any]) -> Any:
    """The JSON form of arrays, CSR matrices, FAISS indexes, tuples, dataclasses and JSON values.

    It names its arrays, and adds them to `arrays`.
    """
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, faiss.Index):
        return {"faiss": pack(faiss.serialize_index(value), arrays)}
    if sp.issparse(value):
        return {"sparse": pack(((value.data, value.indices, value.indptr), value.shape), arrays)}
    if dataclasses.is_dataclass(value):
        fields = {f.name: pack(getattr(value, f.name), arrays) for f in dataclasses.fields(value)}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, tuple):
        return [pack(item, arrays) for item in value]
    return {"plain": value} if isinstance(value, dict) else value


def unpack(value: Any, arrays: Mapping[str, Any], classes: Collection[type]) -> Any:
    """What `pack` took, built from these dataclasses alone."""
    match value:
        case {"array": name}:
            return arrays[name]
        case {"faiss": content}:
            return faiss.deserialize_index(unpack(content, arrays, classes))
        case {"sparse": parts}:
            return sp.csr_array(*unpack(parts, arrays, classes))
        case {"class": name, "fields": fields}:
            kind = {kind.__name__: kind for kind in classes}[name]
            return kind(**{key: unpack(field, arrays, classes) for key, field in fields.items()})
        case {"plain": plain}:
            return plain
        case list():
            return tuple(unpack(item, arrays, classes) for item in value)
    return value


def to_bytes(value: Any) -> bytes:
    arrays: dict[str, Any] = {}
    layout = np.frombuffer(json.dumps(pack(value, arrays)).encode(), np.uint8)
    file = io.BytesIO()
    np.savez(file, layout=layout, **arrays)
    return file.getvalue()


def from_bytes(content: bytes, classes: Collection[type]) -> Any:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return unpack(json.loads(arrays["layout"].tobytes()), arrays, classes)
