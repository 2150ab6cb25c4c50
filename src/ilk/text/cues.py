"""Words whose presence makes a text worth a closer, slower look."""

_LETTERS = range(ord("a"), ord("z") + 1)
_LOWER_LETTERS = bytes(byte if byte in _LETTERS else ord(" ") for byte in bytes(range(256)).lower())


def ascii_words(text: str) -> list[bytes]:
    """The words in lower case, less any other than ASCII letters. Far faster than a regex."""
    return text.encode("ascii", "ignore").translate(_LOWER_LETTERS).split()


class Cues:
    """Made from a list such as "unsubscribe environment+printing", where "+" asks for both."""

    def __init__(self, cues: str) -> None:
        groups = [ascii_words(cue) for cue in cues.split()]
        self._groups = [frozenset(group) for group in groups]
        self._first_words = frozenset(group[0] for group in groups)

    def are_in(self, words: list[bytes]) -> bool:
        return not self._first_words.isdisjoint(words) and any(
            map(set(words).issuperset, self._groups)
        )
