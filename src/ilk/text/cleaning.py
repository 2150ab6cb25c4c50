"""The part of a text that its writer meant as the message, which is what the classifier reads.

Removing a request is far worse than leaving a footer, so every rule keeps what it is unsure of.
Most texts need no cleaning, and each step has a cheap test that says so.
"""

import re
from collections.abc import Callable

from ilk.text.cues import ascii_words
from ilk.text.markup import may_have_markup, strip_markup
from ilk.text.notices import NOTICE_CUES, strip_notices
from ilk.text.patterns import pattern
from ilk.text.replies import is_cover_note, is_greeting, may_have_reply, split_thread
from ilk.text.signatures import SIGNATURE_CUES, may_have_signature, split_signature

# A line this short has no wrapping without one of these marks or a second capitalized word, other
# than the words that most often begin a customer's second sentence.
_SHORT_LINE = 160
_WRAPPING_HINT = re.compile(
    r"[\n\r>;:\]@#A-Z](?:(?<![A-Z])|[A-Z]{5}|[a-z]++"
    r"(?<!Is|It|My)(?<!Can|How|Why)(?<!What|When)(?<!Where|Could))"
)
_MARK = re.compile(r"[\n\r>;:\]@#|0-9-](?:(?<![0-9-])|[0-9-]{2}|(?<=-)-)")
_CUE_WORDS = NOTICE_CUES.words | SIGNATURE_CUES.words
# Notices and signatures are sought only if a cue stands this near the start or the end.
_HEAD, _TAIL = 160, 500
# How many forwards of forwards are opened. Each costs a pass over the text.
_MAX_FORWARDS = 4

_CODE = pattern(
    r"`(?:``++(?:[^`]++|`(?!``))*+`*+|(?<![\w`]`)`?+[^`\n]++``?)"
    r"|~(?<![^\n]~)~~\w*+\r?\n(?s:.*?)\n~~~"
)
# Surrogates stand for code while it is hidden, since no valid text holds one.
_HIDDEN_CODE = pattern("\ud800([0-9]+)\ud801")
_EXTERNAL_TAG = pattern(r"\A\[ext(?:ernal)?\]:?\s*+(?=\S)", re.IGNORECASE)
_BLANK_LINES = re.compile(r"\n{3,}")


def clean(text: str) -> str:
    """`text` without HTML, quoted replies, signatures and notices; itself if it has none.

    Markdown code is never touched. A text that is nothing but wrapping is kept, so the result is
    blank only if `text` is. The time is linear in the length.
    """
    if len(text) < _SHORT_LINE:
        if not _WRAPPING_HINT.search(text, 1):
            return text
        if not _MARK.search(text) and _CUE_WORDS.isdisjoint(ascii_words(text)):
            return text
    if text[0] == "[":
        text = _EXTERNAL_TAG.sub("", text)
    if may_have_markup(text):
        text = _apply_outside_code(strip_markup, text)
    if may_have_reply(text) or _may_have_footer(text):
        text = _apply_outside_code(_strip_mail, text)
    return text


def _may_have_footer(text: str) -> bool:
    words = _outer_words(text)
    return NOTICE_CUES.are_in(words) or may_have_signature(text, words)


def _outer_words(text: str) -> list[bytes]:
    return ascii_words(text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]} {text[-_TAIL:]}")


def _apply_outside_code(strip: Callable[[str], str], text: str) -> str:
    """`strip(text)` with code hidden from it, or `text` if that removes nothing or everything."""
    code: dict[str, str] = {}

    def hide(match: re.Match[str]) -> str:
        placeholder = f"\ud800{len(code)}\ud801"
        code[placeholder] = match[0]
        return placeholder

    prose = _CODE.sub(hide, text) if "`" in text or "~" in text else text
    if "\r" in prose:
        prose = prose.replace("\r\n", "\n").replace("\r", "\n")
    stripped = strip(prose)
    if stripped == prose or not stripped.strip():
        return text
    tidy = _BLANK_LINES.sub("\n\n", "\n".join(map(str.rstrip, stripped.split("\n")))).strip()
    return _HIDDEN_CODE.sub(lambda match: code.get(match[0], match[0]), tidy) if code else tidy


def _strip_mail(text: str, forwards_left: int = _MAX_FORWARDS) -> str:
    thread = split_thread(text)
    own = _strip_footers(thread.own)
    if thread.earlier and (thread.is_forward or is_cover_note(own)):
        earlier = thread.earlier
        if forwards_left:
            earlier = _strip_mail(earlier, forwards_left - 1).strip() or earlier
        return f"{own}\n\n{earlier}"
    # If only "Hello" is left, what looked like a footer was the message.
    return thread.own if is_greeting(own) else own


def _strip_footers(text: str) -> str:
    words = _outer_words(text)
    if NOTICE_CUES.are_in(words):
        text = strip_notices(text)
        words = _outer_words(text)
    if not may_have_signature(text, words):
        return text
    message, postscript = split_signature(text)
    return message + strip_notices(postscript, after_signature=True) if postscript else message
