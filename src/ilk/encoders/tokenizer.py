"""Texts to word pieces, with no padding and no truncation."""

from collections.abc import Sequence
from importlib.resources.abc import Traversable
from itertools import chain

import numpy as np
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer

from ilk.encoders.base import Pieces
from ilk.encoders.model_config import Recipe
from ilk.encoders.word_table import WordTable, suits

UNKNOWN_PIECES = ("[UNK]", "<unk>")


class PieceTokenizer:
    def __init__(self, file: Traversable, recipe: Recipe) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_buffer(file.read_bytes())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if recipe.uncased is not None and isinstance(tokenizer.normalizer, BertNormalizer):
            tokenizer.normalizer.lowercase = recipe.uncased
        self._lower_case = recipe.lower_case
        ids = (tokenizer.token_to_id(piece) for piece in UNKNOWN_PIECES)
        self._unknown = next((piece for piece in ids if piece is not None), -1)
        self._words = WordTable(tokenizer) if suits(tokenizer) else None
        self._frame(recipe)

    def vocabulary_size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def _frame(self, recipe: Recipe) -> None:
        """Find the pieces that the model wants before a text, the prompt's included, and after."""
        prompt = recipe.prompt.lower() if recipe.lower_case else recipe.prompt
        sample = self._tokenizer.encode("a", add_special_tokens=not recipe.static)
        plain = [place for place, special in enumerate(sample.special_tokens_mask) if not special]
        lead, word, joined = self._split([prompt.rstrip(" "), "a", f"{prompt}a"])
        self.before = np.array(sample.ids[: plain[0]] + lead, np.int64)
        self.after = np.array(sample.ids[plain[-1] + 1 :], np.int64)
        # Byte-level tokenizers make the prompt's last space a part of the text's first piece.
        self._gap = " " if prompt.endswith(" ") and lead + word != joined else ""

    def __call__(self, texts: Sequence[str]) -> Pieces:
        if self._lower_case:
            texts = [text.lower() for text in texts]
        if self._words is not None:
            ids, starts = self._words.pieces(texts)
        else:
            split = self._split([text and self._gap + text for text in map(str.strip, texts)])
            ids = np.fromiter(chain.from_iterable(split), np.int32)
            starts = np.cumsum([0, *map(len, split)])
        unreadable = starts[1:] == starts[:-1]
        unknown = (ids == self._unknown).nonzero()[0]
        if len(unknown):
            for row in np.unique(np.searchsorted(starts, unknown, side="right") - 1):
                known = self._tokenizer.decode(ids[starts[row] : starts[row + 1]].tolist())
                unreadable[row] = not any(map(str.isalnum, known))
        return Pieces(ids, starts, unreadable)

    def _split(self, texts: Sequence[str]) -> list[list[int]]:
        # One at a time: the thread pool behind `encode_batch` can hang after `fork`.
        return [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
