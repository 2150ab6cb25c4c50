"""Texts to word pieces, with no padding and no truncation."""

from array import array
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from ilk.encoders.base import Pieces
from ilk.encoders.recipe import Recipe

FEWEST_IN_PARALLEL = 16  # below it, waking the tokenizer's threads costs more than they save
REMEMBERED_CHARACTERS = 1_000_000  # about 130,000 words and 20 MB
UNKNOWN_PIECES = ("[UNK]", "<unk>")


class PieceTokenizer:
    def __init__(self, file: Path, recipe: Recipe) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_file(str(file))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._lower_case = recipe.lower_case
        ids = (tokenizer.token_to_id(piece) for piece in UNKNOWN_PIECES)
        self._unknown = next((piece for piece in ids if piece is not None), -1)
        # BERT's pieces never span a space, so a word's pieces can be looked up instead of found
        # again. That is ten times faster than the tokenizer on its own.
        self._by_word = (
            isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
            and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
            and not any(
                " " in str(added) for added in tokenizer.get_added_tokens_decoder().values()
            )
        )
        self._words: dict[str, bytes] = {}
        self._remembered = 0
        self._frame(recipe)

    def vocabulary_size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def _frame(self, recipe: Recipe) -> None:
        """Find the pieces that the model wants before a text, the prompt's included, and after."""
        prompt = recipe.prompt.lower() if recipe.lower_case else recipe.prompt
        sample = self._tokenizer.encode("a", add_special_tokens=not recipe.static)
        plain = [place for place, special in enumerate(sample.special_tokens_mask) if not special]
        lead, word, joined = self._pack([prompt.rstrip(" "), "a", f"{prompt}a"])
        self.before = np.array(sample.ids[: plain[0]] + list(array("i", lead)), np.int64)
        self.after = np.array(sample.ids[plain[-1] + 1 :], np.int64)
        # Byte-level tokenizers make the prompt's last space a part of the text's first piece.
        self._gap = " " if prompt.endswith(" ") and lead + word != joined else ""

    def __call__(self, texts: Sequence[str]) -> Pieces:
        if self._lower_case:
            texts = [text.lower() for text in texts]
        if self._by_word:
            packed = self._pack_by_word(texts)
        else:
            packed = self._pack([text and self._gap + text for text in map(str.strip, texts)])
        ids = np.frombuffer(b"".join(packed), np.int32)
        starts = np.array([0, *map(len, packed)]).cumsum() // ids.itemsize
        unreadable = starts[1:] == starts[:-1]
        unknown = (ids == self._unknown).nonzero()[0]
        if len(unknown):
            for row in np.unique(np.searchsorted(starts, unknown, side="right") - 1):
                known = self._tokenizer.decode(ids[starts[row] : starts[row + 1]].tolist())
                unreadable[row] = not any(map(str.isalnum, known))
        return Pieces(ids, starts, unreadable)

    def _pack(self, texts: Sequence[str]) -> list[bytes]:
        if len(texts) < FEWEST_IN_PARALLEL:
            encodings = [self._tokenizer.encode(text, add_special_tokens=False) for text in texts]
        else:
            encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [array("i", encoding.ids).tobytes() for encoding in encodings]

    def _pack_by_word(self, texts: Sequence[str]) -> list[bytes]:
        known = self._words
        split = [text.split(" ") for text in texts]
        try:
            return [b"".join(map(known.__getitem__, words)) for words in split]
        except KeyError:
            new = list(set(chain.from_iterable(split)).difference(known))
        known.update(zip(new, self._pack(new), strict=True))
        packed = [b"".join(map(known.__getitem__, words)) for words in split]
        self._remembered += sum(map(len, new))
        if self._remembered > REMEMBERED_CHARACTERS:
            # Replaced, not cleared: another thread may be reading it.
            self._words, self._remembered = {}, 0
        return packed
