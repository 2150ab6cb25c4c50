"""Word2Vec, fitted on a collection's own texts. A text's vector is the mean of its known words."""

import functools
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from itertools import chain

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats
from ilk.data import off_topic_texts
from ilk.encoders.base import EncoderSpec, OffTopicVectors, TokenBatch, encode, fitted_spec
from ilk.encoders.token_table import token_embeddings
from ilk.errors import InputError, missing_extra

WORD2VEC = "word2vec"
DIMENSION, WINDOW = 384, 5
MAX_WORDS = 250_000
MAX_SENTENCE = 10_000  # gensim silently drops the words past it
# gensim's 5 epochs suit a million words, and leave the vectors of a small corpus nearly random.
MIN_EPOCHS, MAX_EPOCHS, WORDS_TO_READ = 5, 200, 4_000_000
JOINERS = "\u200c\u200d"  # they shape the letters within Persian and Indic words


@functools.cache
def word_pattern(marks: bool) -> re.Pattern[str]:
    """With `marks`, a word includes its combining marks, such as Hindi's vowel signs."""
    characters = map(chr, range(0x20000 if marks else 0))  # later planes hold no letters' marks
    inner = "".join(each for each in characters if unicodedata.category(each).startswith("M"))
    part = rf"\w[\w{inner}{JOINERS}]*" if marks else r"\w+"
    return re.compile(f"{part}(?:'{part})*")


def words_of(text: str, marks: bool = True) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return word_pattern(marks and not plain.isascii()).findall(plain)


class Word2VecEncoder:
    """Its tokens are words, and one more token stands for all unknown words."""

    def __init__(self, spec: EncoderSpec, archive: bytes) -> None:
        self.spec, self.archive = spec, archive
        with np.load(io.BytesIO(archive)) as saved:
            words, self._table = saved["words"].tobytes().decode().split(), saved["table"]
            self._marks = "marks" in saved  # it must read texts as it did when it was fitted
        self._ids = {word: place for place, word in enumerate(words)}

    @functools.cached_property
    def token_embeddings(self) -> Floats:
        known = token_embeddings(self._table, len(self._table))
        return np.vstack([known, np.zeros_like(known[:1])])

    @functools.cached_property
    def off_topic(self) -> OffTopicVectors:
        return OffTopicVectors(encode(self, off_topic_texts()))

    def warm(self) -> None:
        _ = self.token_embeddings, self.off_topic

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        split, unknown = [words_of(text, self._marks) for text in texts], len(self._ids)
        ids = np.array([self._ids.get(word, unknown) for word in chain(*split)], np.int32)
        starts = np.cumsum([0, *map(len, split)])
        known = np.concatenate([[0], np.cumsum(ids < unknown)])[starts]
        return TokenBatch(ids, starts, np.diff(known) == 0)

    def embed(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        """A text with no known word gets zeros, and is rejected."""
        known = tokens.ids < len(self._table)
        cells = (known.astype(np.float32), tokens.ids * known, tokens.starts)
        counts = sp.csr_array(cells, (len(tokens), len(self._table)))
        vectors: Floats = counts @ self._table / np.maximum(counts.sum(axis=1), 1)[:, None]
        return vectors


def fit_word2vec(texts: Iterable[str]) -> Word2VecEncoder:
    """The same texts give the same encoder, whatever their order."""
    if find_spec("gensim") is None:
        raise missing_extra("the encoder word2vec", "word2vec")
    from gensim.models import Word2Vec

    sentences = [
        words[start : start + MAX_SENTENCE]
        for words in map(words_of, sorted(set(texts)))
        for start in range(0, len(words), MAX_SENTENCE)
    ]
    if not sentences:
        raise InputError("the texts have no words to fit word2vec on; choose another encoder")
    model = Word2Vec(
        [sentences[row] for row in np.random.default_rng(0).permutation(len(sentences))],
        vector_size=DIMENSION,
        window=WINDOW,
        min_count=1,
        max_final_vocab=MAX_WORDS,
        epochs=int(np.clip(WORDS_TO_READ // sum(map(len, sentences)), MIN_EPOCHS, MAX_EPOCHS)),
        workers=1,  # with more, no two runs agree
        seed=0,
    )
    file = io.BytesIO()
    words = np.frombuffer(" ".join(model.wv.index_to_key).encode(), np.uint8)
    np.savez(file, words=words, table=model.wv.vectors, marks=True)
    return Word2VecEncoder(fitted_spec(WORD2VEC, None, file.getvalue()), file.getvalue())
