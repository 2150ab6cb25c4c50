"""The words that set some texts distances from the others."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ilk.data import off_topic_texts

KEYWORDS = 5
MIN_LIFT = 2  # how many times as frequent a key word is as elsewhere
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
        """For some of the traffic: the words that are frequent there, and rare elsewhere."""
        weights, others = {}, self._total - len(texts)
        for word, count in sorted(_frequencies(texts).items()):
            lift = count / len(texts) * others / (self._usual[word] - count + 1)
            if lift > MIN_LIFT and word not in self._everyday:
                weights[word] = count * math.log(lift / MIN_LIFT)
        return heapq.nlargest(KEYWORDS, weights, key=weights.__getitem__)
