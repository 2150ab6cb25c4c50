"""Noticing examples in a language that the encoder was not made for."""

import heapq
import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from ilk.encoders.base import Encoder
from ilk.errors import parameter

SAMPLED_TEXTS = 300
SAMPLED_CHARACTERS = 300  # characters of each text
WORD = re.compile(r"[^\W\d_]{3,}")
# Everyday words. A vocabulary made for their language has nearly all of them as single tokens.
ENGLISH = "because weather tomorrow something yesterday children important question already money"
OTHER = "nicht heute wichtig zwischen aujourd toujours beaucoup porque siempre trabajo değil bugün"
MIN_WORDS = 20
# MiniLM breaks up at most 0.19 of the words in English sets (chat and SMS included), 0.60 of
# German words and 0.75 of Turkish ones.
MAX_SPLIT_SHARE = 0.45
FOREIGN_SCRIPT_SHARE = 0.2  # of the texts: more than a stray few


def language_warning(encoder: Encoder, texts: Iterable[str]) -> str | None:
    """A line of advice when an English-only encoder reads `texts` badly, whatever their order."""
    if not _is_english_only(encoder):
        return None
    sample = heapq.nsmallest(
        SAMPLED_TEXTS, {text[:SAMPLED_CHARACTERS] for text in texts}, key=_hash_order
    )
    foreign = sum(map(_is_foreign_script, sample)) > FOREIGN_SCRIPT_SHARE * len(sample)
    if foreign or _has_foreign_words(encoder, WORD.findall(" ".join(sample).lower())):
        return (
            f"many of the examples do not look like English, and the encoder {encoder.spec.name} "
            f"reads only English well; use {parameter('encoder', 'multilingual')}"
        )
    return None


def _is_english_only(encoder: Encoder) -> bool:
    english, other = (_split_share(encoder, words.split()) for words in (ENGLISH, OTHER))
    return english < MAX_SPLIT_SHARE < other


def _has_foreign_words(encoder: Encoder, words: Sequence[str]) -> bool:
    if len(words) < MIN_WORDS:
        return False
    margin = 1 / math.sqrt(len(words))  # two standard errors of a share
    return _split_share(encoder, words) - margin > MAX_SPLIT_SHARE


def _split_share(encoder: Encoder, words: Sequence[str]) -> float:
    """The share of the words that the vocabulary lacks, and must spell from several tokens."""
    # Byte-level tokenizers split a text's first word differently, so each gets one before it.
    sizes = np.diff(encoder.tokenize([f"a {word}" for word in words]).starts)
    return float(np.mean(sizes > len(encoder.tokenize(["a"]).ids) + 1))


def _is_foreign_script(text: str) -> bool:
    latin = ["LATIN" in unicodedata.name(letter, "") for letter in text if letter.isalpha()]
    return 2 * sum(latin) < len(latin)


def _hash_order(text: str) -> tuple[int, str]:
    return zlib.crc32(text.encode(errors="replace")), text
