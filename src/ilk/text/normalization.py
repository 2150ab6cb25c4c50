"""One form for what people write in several: emoji, contractions, and lines from a template."""

import functools
import re
import unicodedata
from collections.abc import Collection

WORD = re.compile(r"[^\W_]+")

_EMOJI = "\u2600-\u27bf\u2b05-\u2b55\u231a\u231b\u23e9-\u23fa\U0001f000-\U0001faff"
# Variation selectors, skin tones, and the joiner with a gender sign: none changes the meaning.
_VARIANTS = re.compile(
    f"[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]|\u200d[\u2640\u2642]|\u200d(?=[{_EMOJI}])"
)
_EMOJI_OR_VARIANT = re.compile(f"[{_EMOJI}\ufe0e\ufe0f]")
_EMOJI_RUN = re.compile(rf"([{_EMOJI}])(?: ?\1)*")
# Unicode's names describe the glyphs of 1993, in words that say nothing of their meaning.
_NAME_FILLERS = re.compile(r"\b(?:heavy|black|white|sign|symbol|regional indicator|letter)\b")

_SHAPES = ("star", "circle", "square", "diamond", "flag")  # their color is their meaning
_STARS = "\u2b50\u2605\u2606"  # their number is a rating

_ENDING = re.compile(r"['\u2019](?<=[a-zA-Z].)((?i:m|re|ve|ll))\b")
_ENDINGS = {"m": " am", "re": " are", "ve": " have", "ll": " will"}
_VERBS = "do does did is are was were has have had could should would ca wo"
_AFTER_FRENCH_DONT = "je|j|tu|ils?|elles?|nous|vous|l[ea]?|les|une?"
# It starts at the "n", and looks back for the verb: that is ten times as quick to search for.
_NOT = re.compile(
    r"[nN](?:['\u2019]?[tT]\b(?i:"
    + "|".join(rf"(?<=\b{verb}nt)|(?<=\b{verb}n.t)" for verb in _VERBS.split())
    + rf")(?! (?:{_AFTER_FRENCH_DONT})\b)|not\b(?<=\b[cC]annot))"
)
_WILL_NOT = re.compile(r"\bwo not\b", re.IGNORECASE)


def normalize(text: str) -> str:
    """Emoji as their names, which any encoder can read, and contractions written out."""
    if not text.isascii() and _EMOJI_OR_VARIANT.search(text):
        text = _VARIANTS.sub("", text).strip() or text
        if not WORD.search(text):  # or its "!!" would make it like any other emoji's
            text = "".join(found[0] for found in _EMOJI_RUN.finditer(text)) or text
        text = _EMOJI_RUN.sub(_name_emoji, text).strip()
    if (expanded := _NOT.sub(_expand_not, text)) != text:
        has_wont = "wo not" in expanded.lower()
        text = _WILL_NOT.sub("will not", expanded) if has_wont else expanded
    if "'" in text or "\u2019" in text:
        text = _ENDING.sub(lambda found: _ENDINGS[found[1].casefold()], text)
    return text


def _name_emoji(found: re.Match[str]) -> str:
    name = _emoji_name(found[1])
    return f" {found[0].count(found[1])}{name}" if found[1] in _STARS else name


@functools.cache
def _emoji_name(emoji: str) -> str:
    name = unicodedata.name(emoji, "").lower()
    if not name.endswith(_SHAPES):
        name = _NAME_FILLERS.sub("", name)
    return f" {' '.join(name.split()) or emoji} "


def _expand_not(found: re.Match[str]) -> str:
    return "n not" if found.string[found.start() - 2 : found.start()].lower() == "ca" else " not"


def without_template(text: str, template: Collection[str]) -> str:
    """The words that are neither in the `template` nor numbers. If there are none, the text."""
    own = [
        word
        for word in WORD.findall(text)
        if word.casefold() not in template and not is_number(word)
    ]
    return " ".join(own) or text


def is_number(word: str) -> bool:
    """A date, an amount or a reference such as "A0F3912"; not a name such as "O2" or "3M"."""
    return word.isdigit() or sum(map(str.isdigit, word)) > 2
