"""BERT's word pieces by table lookup, several times faster than its tokenizer on its own.

BERT's pieces never span a space or a punctuation mark, so each word is tokenized once.
"""

import string
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import models, normalizers, pre_tokenizers

from ilk.arrays import Ints

REMEMBERED_BYTES = 1_000_000  # of words; about 130,000 of them, and 20 MB in all
TEXT_END = b"\xff"  # never part of UTF-8
END_MARK = sys.maxunicode


def suits(tokenizer: Any) -> bool:
    added = [str(token) for token in tokenizer.get_added_tokens_decoder().values()]
    return (
        isinstance(tokenizer.model, models.WordPiece)
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and all(token[0] + token[-1] == "[]" and token[1:-1].isalnum() for token in added)
    )


class WordTable(dict[bytes, str]):
    """Words to their pieces. Threads may share it, and it may forget.

    A piece is held as the character with its id, since nothing joins as quickly as strings do.
    """

    # Square brackets stay with their word, so that the tokenizer finds its own [SEP] and the like.
    _SPACED = tuple((m.encode(), f" {m} ".encode()) for m in string.punctuation if m not in "[]")

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._remembered = tokenizer, 0
        self._lower_case: bool = tokenizer.normalizer.lowercase

    def __missing__(self, word: bytes) -> str:
        if word == TEXT_END:
            ids = [END_MARK]
        else:
            text = word.decode()
            plain = text.lower() if self._lower_case else text
            whole = self._tokenizer.token_to_id(plain) if word.isalnum() else None
            ids = [whole] if whole else self._tokenizer.encode(text, add_special_tokens=False).ids
        self._remembered += len(word)
        if self._remembered > REMEMBERED_BYTES:
            self.clear()
            self._remembered = 0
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
