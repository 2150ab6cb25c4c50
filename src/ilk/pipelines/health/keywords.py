"""The words that set some texts apart from the others."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ilk.data import off_topic_texts

KEYWORDS = 5
EVERYDAY_SHARE = 0.0135  # of the off-topic sentences: words such as "my" and "please"
_WORD = re.compile(r"\b[^\W\d_]{2,24}\b")


def _frequencies(texts: Iterable[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(_WORD.findall(text.lower())))


class Keywords:
    """Off-topic sentences join the `traffic`, in case it is all about one thing."""

    def __init__(self, traffic: Sequence[str]) -> None:
        sentences = off_topic_texts()
        common = _frequencies(sentences)
        self._usual, self._total = common + _frequencies(traffic), len(sentences) + len(traffic)
        self._everyday = {word for word in common if common[word] > EVERYDAY_SHARE * len(sentences)}

    def of(self, texts: Sequence[str]) -> list[str]:
        """For some of the traffic: frequent there, and at least twice as frequent as elsewhere."""
        weights = {
            word: count * math.log(lift)
            for word, count in sorted(_frequencies(texts).items())
            if word not in self._everyday
            and (lift := count / len(texts) * self._total / self._usual[word] / 2) > 1
        }
        return heapq.nlargest(KEYWORDS, weights, key=weights.__getitem__)
