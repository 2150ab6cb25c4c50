"""Correcting a query's typos to the words of the examples."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

# Letters of the Latin, Greek and Cyrillic scripts. Where words are not spaced, one character can
# be a whole word, and a negation at that.
WORD = re.compile(r"\b[a-zA-Z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f]+\b")
MAX_CHARACTERS = 400  # a longer text has words enough to outweigh a typo, and many unknown names
MAX_WORDS = 100_000
MIN_LETTERS, TWO_EDITS_FROM = 3, 7
MAX_INITIAL_CHARACTERS = 3  # a letter, and a space or a full stop
MAX_REMEMBERED = 20_000
# Words that differ only in one of these are no typos of each other, and often opposites.
PREFIX = re.compile(r"\A(?:un|in|im|il|ir|de|re|dis|non|en|ex|up|mis)")
_LOWER = bytes(c if c > 127 or chr(c).isalpha() else ord(" ") for c in bytes(range(256)).lower())


def words_of(text: str) -> list[str]:
    return WORD.findall(text.lower())


@dataclass(frozen=True)
class Speller:
    words: str
    """The examples' words, the most frequent first, with spaces between."""
    initials: dict[str, str]
    """What a text of one letter stands for, such as "no" for "n"."""

    @classmethod
    def fit(cls, texts: Sequence[str], labels: Sequence[object]) -> "Speller":
        """A letter stands for a one-word example if all that start with it have one label."""
        counts = Counter(word for text in texts for word in words_of(text))
        words = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_WORDS]
        by_initial = defaultdict(list)
        for text, label in zip(texts, labels, strict=True):
            if WORD.fullmatch(text):
                by_initial[text[0].lower()].append((len(text), text.lower(), label))
        initials = {
            letter: min(found, key=lambda each: each[:2])[1]
            for letter, found in by_initial.items()
            if len({label for _, _, label in found}) == 1
        }
        return cls(" ".join(words), initials)

    def unknown_words(self, text: str) -> frozenset[str]:
        return frozenset(word for word in {*words_of(text)} if word not in self._ranks)

    def correct(
        self, texts: Sequence[str], is_word: Callable[[str], bool], added: Collection[str] = ()
    ) -> Sequence[str]:
        """The texts, with each unknown word replaced by the nearest of the examples', if any is.

        A word is known if an example has it, or it is among the `added`, or `is_word` says so.
        """

        def replacement(found: re.Match[str]) -> str:
            word = found[0].lower()
            is_known = word in self._ranks or word in added
            return found[0] if is_known else self._correction(word, is_word) or found[0]

        if self.initials and min(map(len, texts), default=0) <= MAX_INITIAL_CHARACTERS:
            texts = [self._written_out(text, added) for text in texts]
        # Most texts have only the examples' words. On bytes, that takes a fifth of the time to see.
        has_no_typo = self._encoded_words.issuperset
        return [
            text
            if len(text) > MAX_CHARACTERS or has_no_typo(text.encode().translate(_LOWER).split())
            else WORD.sub(replacement, text)
            for text in texts
        ]

    @functools.cached_property
    def _encoded_words(self) -> frozenset[bytes]:
        return frozenset(self.words.encode().split())

    def _written_out(self, text: str, added: Collection[str]) -> str:
        letter = text.strip(" .!").lower() if len(text) <= MAX_INITIAL_CHARACTERS else ""
        return text if letter in added else self.initials.get(letter, text)

    @functools.cached_property
    def _ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.words.split())}

    @functools.cached_property
    def _by_length(self) -> dict[int, list[str]]:
        by_length = defaultdict(list)
        for word in self._ranks:
            by_length[len(word)].append(word)
        return dict(by_length)

    @functools.cached_property
    def _remembered(self) -> dict[str, str | None]:
        return {}

    def _correction(self, word: str, is_word: Callable[[str], bool]) -> str | None:
        if len(word) < MIN_LETTERS:
            return None
        try:
            return self._remembered[word]
        except KeyError:
            if len(self._remembered) >= MAX_REMEMBERED:
                self._remembered.clear()
            found = self._remembered[word] = None if is_word(word) else self._nearest(word)
            return found

    def _nearest(self, word: str) -> str | None:
        """By the fewest edits, then the most letters in common, then frequency."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        most = 1 if len(word) < TWO_EDITS_FROM else 2
        found = [
            (edits, sum((Counter(word) - Counter(other)).values()), self._ranks[other], other)
            for length in range(len(word) - most, len(word) + most + 1)
            for other, edits, _ in process.extract_iter(
                word, self._by_length.get(length, ()), scorer=OSA.distance, score_cutoff=most
            )
            if not {word, PREFIX.sub("", word)} & {other, PREFIX.sub("", other)}
        ]
        return min(found)[-1] if found else None
