"""Choosing how a collection reads its texts, from its examples and without running the encoder."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ilk.arrays import Floats
from ilk.classifiers.token_features import LONG_TEXT, plain_tfidf
from ilk.config import Settings
from ilk.encoders import Encoder, TokenBatch, bare, encoder_for, is_transformer, preprocessed
from ilk.model.label_counts import label_matrix
from ilk.parallel import serial_blas
from ilk.records import Example
from ilk.text.keys import text_keys
from ilk.text.normalization import WORD, is_number, without_template
from ilk.text.preprocessing import Preprocessing

BUDGETS = (32, 64, 128, 256, 512)
MAX_SAMPLE, MIN_SAMPLE = 600, 30
SAMPLED_CHARACTERS = 10_000  # of each text
MIN_LONG_SHARE = 0.1  # with fewer long texts, a budget would save little
# The token classifier reads the rest. On whole issues and news, `blend` loses nothing on held-out
# folds once the opening alone has this share of the skill that any reading has.
OPENING_SKILL = 0.75
RIDGE, STATIC_SHARE = 0.5, 0.36
MIN_STANDARD_ERRORS = 3  # of skill, for it to be evidence at all

MAX_LINE = 300  # characters
NUMBERED_SHARE, DIGIT_SHARE = 0.8, 0.15  # of the lines, and of their characters
TEMPLATE_SHARE, MIN_FORMS = 0.25, 5  # of the lines that differ by more than numbers


def load_for(name: str, examples: Sequence[Example], settings: Settings) -> Encoder:
    """The encoder of this name, with the preprocessing that suits the examples."""
    cleaning = Preprocessing(clean=not settings.raw)
    encoder = encoder_for(name, (cleaning([example.text])[0] for example in examples))
    return preprocessed(encoder, choose_preprocessing(examples, encoder, settings))


@serial_blas()
def choose_preprocessing(
    examples: Sequence[Example], encoder: Encoder, settings: Settings
) -> Preprocessing:
    chosen, encoder = Preprocessing(clean=not settings.raw), bare(encoder)
    if isinstance(settings.max_tokens, int):
        chosen = replace(chosen, max_tokens=settings.max_tokens)
    sample = _sample([each for each in examples if each.labels or settings.multi_label])
    labels = sorted({label for example in sample for label in example.labels})
    if len(sample) < MIN_SAMPLE or len(labels) < 2 - settings.multi_label:
        return chosen
    texts = [text[:SAMPLED_CHARACTERS] for text in chosen([example.text for example in sample])]
    label_sets = [example.labels for example in sample]
    targets = label_matrix(label_sets, labels, np.arange(len(sample)), len(sample)).toarray()
    tokens, table = encoder.tokenize(texts), encoder.token_embeddings

    if chosen.clean and (template := _template(texts, label_sets)) is not None:
        without = encoder.tokenize([without_template(text, template) for text in texts])
        gains = _held_out_right(without, targets, table) - _held_out_right(tokens, targets, table)
        if gains.sum() >= -np.sqrt(np.abs(gains).sum()):  # the numbers do not decide
            return replace(chosen, template=template)
    if settings.max_tokens == "auto" and is_transformer(encoder):
        return replace(chosen, max_tokens=_budget(tokens, targets, table))
    return chosen


def _sample(examples: Sequence[Example]) -> list[Example]:
    """Of distinct texts, whatever their order."""
    ordered = sorted(examples, key=lambda example: example.labels)
    first = np.unique(text_keys(example.text for example in ordered), return_index=True)[1]
    return [ordered[row] for row in first[:MAX_SAMPLE].tolist()]


def _budget(tokens: TokenBatch, targets: Floats, table: Floats) -> int | None:
    """The shortest opening that tells the labels apart. With no evidence, the whole text."""
    if np.mean(tokens.sizes > LONG_TEXT) < MIN_LONG_SHARE:
        return None
    guessed = targets.mean(axis=0).max()  # by always answering the commonest label

    def skill(budget: int | None) -> float:
        return float(_held_out_right(tokens.head(budget), targets, table).mean() - guessed)

    whole = skill(None)
    error = np.sqrt(guessed * (1 - guessed) / len(targets))
    for budget in BUDGETS:
        if skill(budget) >= max(OPENING_SKILL * whole, MIN_STANDARD_ERRORS * error):
            return budget
    return None


def _held_out_right(tokens: TokenBatch, targets: Floats, table: Floats) -> Floats:
    """Per text, 1 if a ridge regression on all the other texts' tokens finds its label."""
    tfidf, static = plain_tfidf(tokens, table)
    gram = (tfidf @ tfidf.T).toarray() + STATIC_SHARE * static @ static.T
    inverse = np.linalg.inv(gram + RIDGE * np.eye(len(gram)))
    # The closed form of leave-one-out.
    scores = targets - inverse @ (targets - targets.mean(axis=0)) / np.diag(inverse)[:, None]
    right: Floats = targets[np.arange(len(targets)), scores.argmax(axis=1)]
    return right


def _template(texts: Sequence[str], labels: Sequence[object]) -> tuple[str, ...] | None:
    """If the texts are lines full of numbers, as a bank's are: the words that most labels share."""
    words = [WORD.findall(text.casefold()) for text in texts]
    numbered = np.mean([any(map(is_number, each)) for each in words])
    digits = np.median([sum(map(str.isdigit, text)) / max(len(text), 1) for text in texts])
    if (
        numbered < NUMBERED_SHARE
        or digits < DIGIT_SHARE
        or np.median([*map(len, texts)]) > MAX_LINE
    ):
        return None
    forms = {
        (frozenset(word for word in each if not is_number(word)), label)
        for each, label in zip(words, labels, strict=True)
    }
    counts = Counter(word for form, _ in forms for word in form)
    labels_of = defaultdict(set)
    for form, label in forms:
        for word in form:
            labels_of[word].add(label)
    return tuple(
        word
        for word, count in sorted(counts.items())
        if count >= max(TEMPLATE_SHARE * len(forms), MIN_FORMS)
        and len(labels_of[word]) > len(set(labels)) / 2
    )
