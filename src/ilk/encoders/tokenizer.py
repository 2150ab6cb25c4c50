"""Texts to word pieces, with no padding and no truncation."""

from collections.abc import Sequence
from importlib.resources.abc import Traversable
from itertools import chain

import numpy as np
from tokenizers import Tokenizer
from tokenizers.normalizers import BertNormalizer

from ilk.encoders.base import TokenBatch
from ilk.encoders.model_config import ModelConfig
from ilk.encoders.word_table import WordTable, suits

UNKNOWN_TOKENS = ("[UNK]", "<unk>")


class TextTokenizer:
    def __init__(self, file: Traversable, model_config: ModelConfig) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_buffer(file.read_bytes())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if model_config.uncased is not None and isinstance(tokenizer.normalizer, BertNormalizer):
            tokenizer.normalizer.lowercase = model_config.uncased
        self._lower_case = model_config.lower_case
        ids = (tokenizer.token_to_id(token) for token in UNKNOWN_TOKENS)
        self._unknown = next((token for token in ids if token is not None), -1)
        self._words = WordTable(tokenizer) if suits(tokenizer) else None
        self._frame(model_config)

    def vocabulary_size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def _frame(self, model_config: ModelConfig) -> None:
        """Find the pieces that the model wants before a text, the prompt's included, and after."""
        prompt = model_config.prompt.lower() if model_config.lower_case else model_config.prompt
        sample = self._tokenizer.encode("a", add_special_tokens=not model_config.static)
        plain = [place for place, special in enumerate(sample.special_tokens_mask) if not special]
        lead, word, joined = self._split([prompt.rstrip(" "), "a", f"{prompt}a"])
        self.before = np.array(sample.ids[: plain[0]] + lead, np.int64)
        self.after = np.array(sample.ids[plain[-1] + 1 :], np.int64)
        # Byte-level tokenizers make the prompt's last space a part of the text's first piece.
        self._gap = " " if prompt.endswith(" ") and lead + word != joined else ""

    def __call__(self, texts: Sequence[str]) -> TokenBatch:
        if self._lower_case:
            texts = [text.lower() for text in texts]
        if self._words is not None:
            ids, starts = self._words.tokens(texts)
        else:
            split = self._split([text and self._gap + text for text in map(str.strip, texts)])
            ids = np.fromiter(chain.from_iterable(split), np.int32)
            starts = np.cumsum([0, *map(len, split)])
        all_unknown = starts[1:] == starts[:-1]
        unknown = (ids == self._unknown).nonzero()[0]
        if len(unknown):
            for row in np.unique(np.searchsorted(starts, unknown, side="right") - 1):
                known = self._tokenizer.decode(ids[starts[row] : starts[row + 1]].tolist())
                all_unknown[row] = not any(map(str.isalnum, known))
        return TokenBatch(ids, starts, all_unknown)

    def _split(self, texts: Sequence[str]) -> list[list[int]]:
        # One at a time: the thread pool behind `encode_batch` can hang after `fork`.
        return [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
