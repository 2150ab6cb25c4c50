"""Words whose presence makes a text worth a closer, slower look."""

_ENOUGH_WEAK_CUES = 3
_LETTERS = range(ord("a"), ord("z") + 1)
_LOWER_LETTERS = bytes(byte if byte in _LETTERS else ord(" ") for byte in bytes(range(256)).lower())


def ascii_words(text: str) -> list[bytes]:
    """The words in lower case, less any other than ASCII letters. Far faster than a regex."""
    return text.encode("ascii", "ignore").translate(_LOWER_LETTERS).split()


class Cues:
    """Met by one of `cues`, where "a+b" asks for both words, or by any three `weak_cues`."""

    def __init__(self, cues: str, weak_cues: str = "") -> None:
        groups = [ascii_words(cue) for cue in cues.split()]
        self._groups: dict[bytes, list[list[bytes]]] = {}
        for first, *others in groups:
            self._groups.setdefault(first, []).append(others)
        self._weak = frozenset(ascii_words(weak_cues))
        # A text with none of these cannot meet the cues.
        self.words = self._weak.union(self._groups)

    def are_in(self, words: list[bytes]) -> bool:
        found = self.words.intersection(words)
        for first in found:
            for others in self._groups.get(first, ()):
                if all(map(words.__contains__, others)):
                    return True
        return len(found) >= _ENOUGH_WEAK_CUES and len(found & self._weak) >= _ENOUGH_WEAK_CUES
