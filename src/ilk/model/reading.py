"""What `blend` does to a query beyond the collection's preprocessing: typos and passages."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Classifier, Queries, Scores
from ilk.classifiers.fast_lane import FamiliarityEstimator
from ilk.classifiers.heads import Heads
from ilk.classifiers.passages import MAX_PASSAGES, PassageRule
from ilk.encoders import Encoder, TokenBatch, bare
from ilk.text.passages import split_passages
from ilk.text.spelling import Speller

MIN_GAIN = 0.02  # in familiarity, for the passages to overrule the whole text
MAX_CANDIDATES = 1_000  # of a text's passages; the later ones are not looked at


def is_word(encoder: Encoder, word: str) -> bool:
    """The encoder has a token for it. Byte-level tokenizers split a first word differently."""
    tokens = bare(encoder).tokenize(["a", f"a {word}", word])
    return bool(tokens.sizes[1] == tokens.sizes[0] + 1 and not tokens.all_unknown[2])


def correct_typos(
    texts: Sequence[str], encoder: Encoder, speller: Speller | None, added: Collection[str] = ()
) -> Sequence[str]:
    if speller is None:
        return texts
    return speller.correct(texts, functools.partial(is_word, encoder), added)


@dataclass(frozen=True)
class QueryReader:
    """It takes texts that are preprocessed already."""

    encoder: Encoder
    heads: Heads
    estimator: FamiliarityEstimator
    speller: Speller | None
    rule: PassageRule | None
    added_words: Collection[str] = ()
    """Those of the texts edited since the fit."""

    def correct(self, texts: Sequence[str]) -> Sequence[str]:
        return correct_typos(texts, self.encoder, self.speller, self.added_words)

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        return bare(self.encoder).tokenize(texts)

    def passages(self, text: str) -> list[str]:
        """Its distinct passages in order; of too many, those that look the most familiar."""
        found = list(dict.fromkeys(split_passages(text)))[:MAX_CANDIDATES]
        if len(found) <= MAX_PASSAGES:
            return found
        table = self.encoder.token_embeddings
        predicted = self.heads.lane_classifier.predict(self.tokenize(found), table)
        ranking = np.argsort(-self.estimator.scores(predicted).familiarity, kind="stable")
        return [found[place] for place in np.sort(ranking[:MAX_PASSAGES])]

    def score(
        self,
        blend: Classifier,
        texts: Sequence[str],
        tokens: TokenBatch,
        embed: Callable[[Ints], Floats],
        may_split: Mask,
    ) -> Scores:
        """Each text as a whole, or by its passages. `embed` gives the vectors of some rows."""
        rule, sizes = self.rule, tokens.sizes
        if rule is None or not (long := may_split & (sizes > rule.min_tokens)).any():
            return blend.score(Queries(embed(np.arange(len(texts))), tokens))
        split = {row: self.passages(texts[row]) for row in np.flatnonzero(long).tolist()}
        split = {row: passages for row, passages in split.items() if len(passages) > 1}

        as_whole = np.ones(len(texts), bool)
        as_whole[[row for row in split if sizes[row] > rule.max_tokens]] = False
        rows = np.flatnonzero(as_whole)
        whole = blend.score(Queries(embed(rows), tokens.take(rows)))
        familiarity, source = np.full(len(texts), -np.inf), as_whole.cumsum() - 1
        familiarity[rows] = whole.familiarity

        split = {row: found for row, found in split.items() if familiarity[row] < rule.familiar}
        if not split:
            return whole
        passages = self.correct([passage for found in split.values() for passage in found])
        own = self.tokenize(passages)
        scores = blend.score(Queries(self.encoder.embed(passages, own), own))
        rows, counts = np.array([*split]), np.array([len(found) for found in split.values()])
        by_passages = rule.combine(scores, counts, self.heads.multi_label)
        better = np.flatnonzero(by_passages.familiarity > familiarity[rows] + MIN_GAIN)
        source[rows[better]] = len(whole.familiarity) + better
        return Scores.join([whole, by_passages]).take(source)
