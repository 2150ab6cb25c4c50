"""A text's identity in the store and the index."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from ilk.arrays import Ints


def text_keys(texts: Iterable[str]) -> Ints:
    """A 64-bit hash of each text. Among ten million texts, the chance of any clash is 3e-6."""
    digests = [blake2b(text.encode(), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), "<i8")


def text_key(text: str) -> int:
    return int(text_keys([text])[0])
