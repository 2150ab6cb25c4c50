"""How a collection reads a text, the same for its examples and its queries."""

from collections.abc import Sequence
from dataclasses import dataclass

from ilk.text.cleaning import clean
from ilk.text.normalization import normalize, without_template


@dataclass(frozen=True)
class Preprocessing:
    """The defaults read a text whole, and as it was typed."""

    clean: bool = False
    """Clean and normalize every text. In queries, also correct typos and find the passage."""
    max_tokens: int | None = None
    """The token budget: how much of a text's opening the encoder reads."""
    template: tuple[str, ...] | None = None
    """If the examples are lines from a template, its words. They and numbers are left out."""

    def __call__(self, texts: Sequence[str]) -> Sequence[str]:
        if self.clean:
            texts = [normalize(clean(text)) for text in texts]
        if self.template is not None:
            words = frozenset(self.template)
            texts = [without_template(text, words) for text in texts]
        return texts


AS_TYPED = Preprocessing()
