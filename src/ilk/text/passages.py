"""A text's sentences, so that each can be judged by itself.

pySBD takes a hundred times as long on a short text, and NLTK's Punkt needs a download.
"""

import re

_BREAK = re.compile(
    r"[.!?\u2026\u061f\u06d4\u0964\u3002\uff01\uff1f\n](?:"
    r"(?<=\n)\s*+"
    # Chinese and Japanese put no space after a sentence.
    r"|(?<=[\u3002\uff01\uff1f])[\u3002\uff01\uff1f\u300d\u300f\u201d\uff09]*+\s*+"
    r"""|["'\u201d\u2019\u00bb)\]]*+\s++"""
    r"|(?<=[a-z]{2}[?!])(?=[A-Z][a-z ]))"
)
_ABBREVIATION = re.compile(
    r"(?<![\w.'\u2019])(?:(?i:mrs?|ms|dr|prof|st|vs|cf|approx|incl|dept|bzw|ca|mme|sra?)"
    r"|(?:[^\W\d]\.)+[^\W\d]|[A-HJ-Z])\Z"
)
# These also end sentences, so they are taken as abbreviations only before a number or lower case.
_BEFORE_NUMBER = re.compile(
    r"\b(?:no|nr|ref|fig|p|vol|tel|ext|jan|feb|mar|apr|ju[nl]|aug|sept?|oct|nov|dec)\Z", re.I
)
_BEFORE_LOWER_CASE = re.compile(r"(?:\b(?:etc|inc|ltd|co|corp|min|max)|\.)\Z", re.IGNORECASE)
_LONGEST_ABBREVIATION = 8
_LIST_ITEM = re.compile(r"(?:[-*+\u2022]|#{1,6}|\d{1,2}[.)])\s")
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|good \w+|hallo|bonjour|hola)\b[\w .]{0,30},?\s*", re.I
)
# Mail is wrapped at 60 to 80 columns, so a line shorter than this was ended by its writer.
_SHORTEST_WRAPPED_LINE = 50


def split_passages(text: str) -> list[str]:
    """The sentences, list items and headings of `text` in order, each a stripped part of it.

    Only white space is left out, so a blank text has none.
    """
    passages = []
    start = 0
    for match in _BREAK.finditer(text):
        if match.end() < len(text) and _ends_passage(text, start, match):
            passages.append(text[start : match.end()].strip())
            start = match.end()
    passages.append(text[start:].strip())
    return [passage for passage in passages if passage]


def _ends_passage(text: str, start: int, match: re.Match[str]) -> bool:
    mark, following = match.start(), text[match.end()]
    n_line_breaks = match[0].count("\n")
    if n_line_breaks > 1 or (n_line_breaks and _LIST_ITEM.match(text, match.end())):
        return True
    if text[mark] == "\n":
        if _GREETING.fullmatch(text, start, mark) and text[start:mark].count(" ") < 4:
            return True
        line = text[max(mark - _SHORTEST_WRAPPED_LINE, 0) : mark]
        is_short = "\n" in line or len(line) < _SHORTEST_WRAPPED_LINE
        return is_short and not following.islower() and not line.rstrip().endswith(",")
    if text[mark] != ".":
        return True
    if mark - start <= 2 and text[start:mark].isdigit():
        return False  # The number of a list item.
    word_start = max(mark - _LONGEST_ABBREVIATION, 0)
    return not (
        _ABBREVIATION.search(text, word_start, mark)
        or (
            (following.isdigit() or following == "#")
            and _BEFORE_NUMBER.search(text, word_start, mark)
        )
        or (following.islower() and _BEFORE_LOWER_CASE.search(text, word_start, mark))
    )
