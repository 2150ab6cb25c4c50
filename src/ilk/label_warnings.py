"""Noticing labels that are probably not what the user meant."""

import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from ilk.errors import parameter, quote, warn

# One example a label is right for a small FAQ. Over this many rows, it is likelier a slip.
_FEWEST_IDS = 20
_SHARE_OF_IDS = 0.9  # an id column may have a few repeats
_CHARACTERS_PER_TYPO, _MAX_TYPOS, _MAX_NEAR = 4, 2, 3
_ACCENT_OR_INVISIBLE = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])")
_AROUND = " .,;:!?'\"`\u2018\u2019\u201c\u201d\u3002"  # not + # -, which tell C from C++


def warn_of_ids(rows: Sequence[tuple[str, ...]], known: Sequence[str]) -> None:
    """Warn if nearly every labelled row has a new label of its own."""
    counts = Counter(labels for labels in rows if labels)
    new = [labels[0] for labels in counts if len(labels) == 1 and labels[0] not in known]
    if len(new) >= max(_FEWEST_IDS, _SHARE_OF_IDS * counts.total()):
        warn(
            f"{counts.total():,} rows have {len(new):,} different labels, such as {quote(new[0])}, "
            "so these look like ids or texts; unless one example a label is meant, "
            f"give {parameter('labels')} another column"
        )


def warn_of_spellings(rows: Sequence[tuple[str, ...]], known: Sequence[str], name: str) -> None:
    """One warning for all new labels that are another's spelling, with the commands to merge them.

    The spelling to keep is the one that the collection `name` has, else the commonest.
    """
    commonest = (label for label, _ in Counter(chain.from_iterable(rows)).most_common())
    spellings: dict[str, list[str]] = defaultdict(list)
    for label in dict.fromkeys([*known, *commonest]):
        spellings[_spelling_key(label)].append(label)
    groups = [group for group in spellings.values() if group[1:] and group[-1] not in known]
    if not groups:
        return
    listed = "; ".join(
        f"{', '.join(map(quote, others))} and {quote(last)} are "
        f"{len(others) + 1 if others[1:] else 'two'} labels"
        for *others, last in groups
    )
    commands = [
        shlex.join(["ilk", "relabel", name, "--label", other, kept])
        for kept, *others in groups
        for other in others
    ]
    warn(f"{listed}; to merge them, run: {' && '.join(commands)}")


def near_spellings(labels: Sequence[str], among: Sequence[str]) -> list[tuple[str, ...]]:
    """For each label, the others that are a typo or two away, the nearest first."""
    if not labels:
        return []
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    keys = {other: _spelling_key(other) for other in among}

    def near(label: str) -> tuple[str, ...]:
        key = _spelling_key(label)
        typos = min((len(key) + 1) // _CHARACTERS_PER_TYPO, _MAX_TYPOS)
        found = process.extract(
            key, keys, scorer=OSA.distance, score_cutoff=typos, limit=_MAX_NEAR + 1
        )
        return tuple(other for _, _, other in found if other != label)[:_MAX_NEAR]

    return list(map(near, labels))


def _spelling_key(label: str) -> str:
    """What is left without case, width, accents, gaps between words and punctuation at the ends."""
    plain = _ACCENT_OR_INVISIBLE.sub("", unicodedata.normalize("NFKD", label).casefold())
    return _BETWEEN_WORDS.sub("", plain.strip(_AROUND)) or label
