"""What the studies take from NLTK: sentences, parts of speech, stop words and lemmas."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ilk.arrays import Floats
from ilk.errors import IlkError, missing_extra

NLTK_PACKAGES = "punkt_tab averaged_perceptron_tagger_eng stopwords wordnet"
# Penn Treebank tags, by their first two letters.
PARTS_OF_SPEECH = {
    "NN": "nouns",
    "FW": "foreign words",
    "IN": "prepositions",
    "DT": "determiners",
    "JJ": "adjectives",
}
LINK = re.compile(r"(?:https?://|www\.)[^\s|]+")
# WordNet decides what is English. It lacks the personality types, which forums use as words.
TYPE_CODE = re.compile(r"[ei][ns][ft][jp]", re.IGNORECASE)
CACHE_SIZE = 200_000
_TOKEN = re.compile(rf"(?P<link>{LINK.pattern})|(?P<number>\d+)|[^\W\d_]+")


@contextmanager
def _nltk() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise missing_extra("NLTK", "studies") from None
    except LookupError:
        raise IlkError(
            "NLTK's data is missing, and ilk does not download it; "
            f"run `python -m nltk.downloader {NLTK_PACKAGES}`, or point NLTK_DATA at a copy"
        ) from None


def sentences(paragraph: str) -> list[str]:
    with _nltk():
        from nltk import sent_tokenize

        return list(sent_tokenize(paragraph))


def count_parts_of_speech(texts: Sequence[str]) -> Floats:
    """(texts, `PARTS_OF_SPEECH`)."""
    with _nltk():
        return np.array(list(map(_tag_counts, texts)), np.float32).reshape(-1, len(PARTS_OF_SPEECH))


@functools.lru_cache(CACHE_SIZE)
def _tag_counts(text: str) -> tuple[int, ...]:
    from nltk import pos_tag, word_tokenize

    tags = [tag[:2] for _, tag in pos_tag(word_tokenize(text))]
    return tuple(map(tags.count, PARTS_OF_SPEECH))


def lemmas(text: str, placeholders: bool = False) -> list[str]:
    """The lower-case lemmas of a text's English words, without stop words.

    Links and numbers are dropped, or with `placeholders` become `<link>` and `<number>`.
    """
    with _nltk():
        lemma = _lemmatizer()
    found = (
        (placeholders and f"<{token.lastgroup}>") if token.lastgroup else lemma(token[0])
        for token in _TOKEN.finditer(text.lower())
    )
    return [word for word in found if word]


@functools.cache
def _lemmatizer() -> Callable[[str], str | None]:
    from nltk.corpus import stopwords, wordnet
    from nltk.stem import WordNetLemmatizer

    stop_words, lemmatize = set(stopwords.words("english")), WordNetLemmatizer().lemmatize
    wordnet.ensure_loaded()

    @functools.lru_cache(CACHE_SIZE)
    def lemma(word: str) -> str | None:
        english = wordnet.morphy(word) or TYPE_CODE.fullmatch(word)
        return lemmatize(word) if english and word not in stop_words else None

    return lemma
