"""Texts to tokens, with no padding and no truncation, and tokens to a model's input."""

import math
import string
import sys
from collections.abc import Sequence
from importlib.resources.abc import Traversable
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from tokenizers.normalizers import BertNormalizer

from ilk.arrays import Ints
from ilk.encoders.base import TokenBatch
from ilk.encoders.model_config import ModelConfig

UNKNOWN_TOKENS = ("[UNK]", "<unk>")
MAX_CACHED_BYTES = 1_000_000  # of words; about 130,000 of them, and 20 MB in all
TEXT_END = b"\xff"  # never part of UTF-8
END_MARK = sys.maxunicode


class TextTokenizer:
    def __init__(self, file: Traversable, model_config: ModelConfig) -> None:
        self._tokenizer = tokenizer = Tokenizer.from_buffer(file.read_bytes())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if model_config.uncased is not None and isinstance(tokenizer.normalizer, BertNormalizer):
            tokenizer.normalizer.lowercase = model_config.uncased
        self._lower_case = model_config.lower_case
        self._max_tokens = model_config.max_tokens
        ids = (tokenizer.token_to_id(token) for token in UNKNOWN_TOKENS)
        self._unknown = next((token for token in ids if token is not None), -1)
        self._words = WordCache(tokenizer) if is_bert_tokenizer(tokenizer) else None
        self._find_prefix_and_suffix(model_config)
        skips_prompt = model_config.prompt and not model_config.include_prompt
        self.n_unpooled = len(self.prefix) if skips_prompt else 0
        """How many leading tokens the model leaves out of its pooling."""

    def chunks(self, ids: Ints) -> list[Ints]:
        """The fewest even chunks of a text that fit the model, each with the prefix and suffix."""
        if (room := self._max_tokens - len(self.prefix) - len(self.suffix)) < 1:
            raise ValueError(f"its limit of {self._max_tokens} tokens leaves no room for a text")
        parts = np.array_split(ids, math.ceil(len(ids) / room)) if len(ids) > room else [ids]
        chunks = (np.concatenate([self.prefix, part, self.suffix]) for part in parts)
        # A model with no special tokens cannot run on an empty text, whose vector is not kept.
        return [chunk if len(chunk) else np.zeros(1, np.int64) for chunk in chunks]

    def vocabulary_size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def _find_prefix_and_suffix(self, model_config: ModelConfig) -> None:
        """Find the tokens that the model wants before a text, the prompt's included, and after."""
        prompt = model_config.prompt.lower() if model_config.lower_case else model_config.prompt
        sample = self._tokenizer.encode("a", add_special_tokens=not model_config.static)
        plain = [place for place, special in enumerate(sample.special_tokens_mask) if not special]
        prompt_ids, word, joined = self._split([prompt.rstrip(" "), "a", f"{prompt}a"])
        self.prefix = np.array(sample.ids[: plain[0]] + prompt_ids, np.int64)
        self.suffix = np.array(sample.ids[plain[-1] + 1 :], np.int64)
        # Byte-level tokenizers make the prompt's last space a part of the text's first token.
        self._gap = " " if prompt.endswith(" ") and prompt_ids + word != joined else ""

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


def is_bert_tokenizer(tokenizer: Any) -> bool:
    added = [str(token) for token in tokenizer.get_added_tokens_decoder().values()]
    return (
        isinstance(tokenizer.model, models.WordPiece)
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and all(token[0] + token[-1] == "[]" and token[1:-1].isalnum() for token in added)
    )


class WordCache(dict[bytes, str]):
    """BERT's tokens for each word seen: several times faster than its tokenizer alone.

    They never span a space or punctuation, so each word is tokenized once. Threads may share it.
    A token is held as the character with its id, since nothing joins as quickly as strings do.
    """

    # Square brackets stay with their word, so that the tokenizer finds its own [SEP] and the like.
    _SPACED = tuple((m.encode(), f" {m} ".encode()) for m in string.punctuation if m not in "[]")

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._cached_bytes = tokenizer, 0
        self._lower_case: bool = tokenizer.normalizer.lowercase

    def __missing__(self, word: bytes) -> str:
        if word == TEXT_END:
            ids = [END_MARK]
        else:
            text = word.decode()
            plain = text.lower() if self._lower_case else text
            whole = self._tokenizer.token_to_id(plain) if word.isalnum() else None
            ids = [whole] if whole else self._tokenizer.encode(text, add_special_tokens=False).ids
        self._cached_bytes += len(word)
        if self._cached_bytes > MAX_CACHED_BYTES:
            self.clear()
            self._cached_bytes = 0
        self[word] = packed = "".join(map(chr, ids))
        return packed

    def tokens(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """The `ids` and `starts` of `TokenBatch`."""
        joined = (b" " + TEXT_END + b" ").join([b"", *map(str.encode, texts), b""])
        for mark, spaced in self._SPACED:
            if mark[0] in joined:
                joined = joined.replace(mark, spaced)
        ids = np.array(["".join(map(self.__getitem__, joined.split(b" ")))]).view(np.int32)
        ends = (ids == END_MARK).nonzero()[0]
        return ids[ids != END_MARK], ends - np.arange(len(ends))
