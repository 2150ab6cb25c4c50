"""Which examples are held out together, and which never are: those that the encoder has seen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Ints, Mask
from ilk.classifiers.folds import FOLDS, NEVER, fold_group_keys, group_keys, letters_only
from ilk.encoders import Encoder, TunedEncoder, bare
from ilk.records import Example
from ilk.text.keys import text_keys


@dataclass(frozen=True)
class FoldGroups:
    """Of a collection's distinct texts. Near duplicates, and a user's group, stay in one fold."""

    groups: Ints
    member_keys: Ints
    """The keys of the texts' `letters_only`, then those of the user's groups."""
    member_rows: Ints
    """The text that each of those keys belongs to."""

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        keys: Ints,
        texts: Sequence[str],
        encoder: Encoder,
        column: str | None,
    ) -> "FoldGroups":
        """`keys` and `texts` are the distinct ones; `column` is the metadata key of the groups."""
        spec = encoder.spec
        # Lines from a template differ only in numbers, and so do the queries that they will get.
        digits_matter = spec.is_precomputed or spec.preprocessing.template is not None
        normalized = _comparable(texts, digits_matter)
        members = group_members(examples, column)
        rows = keys.searchsorted(text_keys(examples[place].text for place, _ in members))
        names = [name for _, name in members]
        return cls(
            fold_group_keys(normalized, list(zip(rows.tolist(), names, strict=True))),
            np.concatenate([text_keys(normalized), group_keys(names)]),
            np.concatenate([np.arange(len(keys)), rows]),
        )

    def seen_by(self, encoder: Encoder) -> Mask:
        """The texts of every group that the encoder was tuned on."""
        member_rows = self.member_rows[np.isin(self.member_keys, _seen(encoder))]
        return np.isin(self.groups, self.groups[member_rows])

    def keys_of(self, texts: Mask) -> Ints:
        return np.unique(self.member_keys[texts[self.member_rows]])

    def folds(self, encoder: Encoder) -> Ints:
        """A fold per text, and so few folds that each is about a fifth of all texts, or less."""
        seen = self.seen_by(encoder)
        count = max(math.ceil(FOLDS * (1 - seen.mean())), 1)
        return np.where(seen, NEVER, self.groups % count).astype(np.int8)


def group_examples(
    examples: Sequence[Example], column: str | None = None, own_vectors: bool = False
) -> Ints:
    """A key per example, shared by near copies and by the members of a group."""
    texts = _comparable([example.text for example in examples], own_vectors)
    return fold_group_keys(texts, group_members(examples, column))


def _comparable(texts: Sequence[str], digits_matter: bool) -> Sequence[str]:
    """Beside the user's own vectors, a text may be a mere name such as "doc 17": digits matter."""
    return texts if digits_matter else list(map(letters_only, texts))


def group_members(examples: Sequence[Example], column: str | None) -> list[tuple[int, str]]:
    """The place and the group of each example that has one."""
    names = (example.metadata.get(column) for example in examples) if column else ()
    return [(place, str(name)) for place, name in enumerate(names) if name not in (None, "")]


def tuned_on(encoder: Encoder, texts: Sequence[str]) -> Mask:
    return np.isin(text_keys(map(letters_only, texts)), _seen(encoder))


def _seen(encoder: Encoder) -> Ints:
    plain = bare(encoder)
    return plain.seen if isinstance(plain, TunedEncoder) else np.arange(0)
