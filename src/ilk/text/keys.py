"""What identifies a text: its exact characters for a vector, its canonical form for a label.

The database stores these keys and checksums, so a change to one needs a migration.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from xxhash import xxh3_64_digest

from ilk.arrays import Ints

_PUNCTUATION = r"[!-/:-@\[-`{-~]"
_SPACE_BY_PUNCTUATION = re.compile(f" (?:(?={_PUNCTUATION})|(?<={_PUNCTUATION} ))")


def canonical(text: str) -> str:
    """Two texts are the same text if this is equal: they differ only in case and spacing.

    Recognizing a stored text, correcting, finding conflicts and purging all go by it.
    """
    folded = unicodedata.normalize("NFC", text.casefold())
    return _SPACE_BY_PUNCTUATION.sub("", " ".join(folded.split()))


def canonical_keys(texts: Iterable[str]) -> Ints:
    digests = [xxh3_64_digest(canonical(text).encode()) for text in texts]
    return np.frombuffer(b"".join(digests), "<i8")


def canonical_key(text: str) -> int:
    return int(canonical_keys([text])[0])


def text_keys(texts: Iterable[str]) -> Ints:
    """A 64-bit hash of each text. Among ten million texts, the chance of any clash is 3e-6."""
    digests = [blake2b(text.encode(), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), "<i8")


def text_key(text: str) -> int:
    return int(text_keys([text])[0])


def checksum(content: bytes | memoryview) -> int:
    """SQLite checks the structure of its pages, but not the values in them."""
    return zlib.crc32(content)
