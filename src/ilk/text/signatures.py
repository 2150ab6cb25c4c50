"""Signatures: a sign-off or `--` with a name and contact details, and the lines that apps add.

mail-parser-reply cuts everything after a sign-off, which loses a postscript, and the request in
"Thanks, but it still fails". email-reply-parser knows no sign-offs. Here a signature ends at the
first line of prose.
"""

import re

from ilk.text.cues import Cues
from ilk.text.patterns import pattern

# Only this many characters at the end of a text are searched, which leaves room for a postscript.
_REACH = 1200
_CONTACT_REACH = 200
_MAX_LINES = 12
# Words in lower case, as in "Senior account manager".
_MAX_TITLE_WORDS = 2
_MAX_NAME_AND_TITLE_WORDS = 10
_MAX_LINE_LENGTH = 100

_WITH = r"(?:(?<![a-z] )with )?"  # Not the last word of "what can you help with".
_FORMAL = (
    rf"(?:(?:many )?thanks?(?: you)?,? (?:and|&) )?{_WITH}(?:(?:kind|best|warm|many)(?:est)? )?"
    r"(?:regards|rgds)|(?:best|warm|kind) wishes|(?:yours )?(?:sincerely|faithfully)(?: yours)?"
    r"|yours truly|respectfully(?: yours)?|cordially|(?:mit )?(?:freundliche|beste|viele"
    r"|liebe)n? grü(?:ß|ss)en?"
    r"|mfg|(?:bien )?cordialement|(?:un )?saludos?(?: cordiales)?|atentamente|atenciosamente"
    r"|(?:cordiali|distinti) saluti|(?:met )?vriendelijke groet(?:en)?|med v[äe]nlig h\w+"
    r"|pozdrawiam"
)
_CASUAL = (
    rf"{_WITH}(?:many )?thank(?:s| you)(?: (?:so|very) much| a lot| again)?(?: in advance)?"
    r"(?:,? and have a \w+ day)?"
    r"(?: for (?:your|the) (?:help|time|support|assistance))?|thx|cheers|(?:all the )?best|warmly"
    r"|(?:talk|speak) soon|much appreciated|appreciate (?:it|your \w+)"
    r"|take care|yours|br|have a \w+ day|merci|danke|gracias|grazie|gruß|groeten"
)
_START = pattern(
    rf"\s(?:(?:(?P<formal>{_FORMAL})|{_CASUAL})\b(?P<comma>[,.!]*+)"
    r"|(?P<dashes>--|\u2014)|(?P<rule>[-_=]{3,}+))(?=\s)"
)
_DEVICE = (
    r"(?:i ?phone|ipad|ipod|android|samsung|galaxy|blackberry|huawei|pixel|xperia|"
    r"(?:cell |\w{1,5})?"
    r"phone|mobile|tablet|outlook|gmail|yahoo|proton|aol|windows|verizon|t-mobile|mail for|spark)"
)
_APP_LINE = pattern(
    rf"\s(?:Sent|Get|Envoyé|Enviado|Inviato|Verzonden|Verstuurd|Von|Gesendet|(?<=\n)sent) "
    rf"(?:(?:from|via|with|using|de|desde|do|da|vanaf|von) )?(?:(?:my|the|a|mon|mi|meu"
    rf"|mijn|meinem) )?"
    rf"(?i:{_DEVICE})(?:,? (?:[A-Z0-9][\w&+-]*+|for|on|with|iOS|an?|app|device|secure|email"
    rf"|gesendet|(?i:{_DEVICE})))"
    r"{0,7}+(?:[ ,.-]*+(?i:(?:so )?(?:please )?(?:excuse|forgive|pardon|sorry"
    r"|apologies))[^\n.?]{0,50})?"
    r"(?: ?[<(]?http\S++)?[.!]?[ ]*+$",
    re.MULTILINE,
)
_CAPITAL = "A-ZÀ-ÖØ-ÞĀ-Ž"
_NAME_WORD = rf"[{_CAPITAL}][^\W\d]*+(?:['\u2019.-][^\W\d]*+)*+"
_NAME = rf"{_NAME_WORD}(?: (?:(?:de|da|van|von|der|del|la|the) )*+{_NAME_WORD}){{0,4}}"
_NAME_LINE = pattern(rf"[-~*\u2013\u2014 ]*+{_NAME}\**(?:$| ?[,|(/<]| [-\u2013\u2014+\d])")
_FULL_NAME = pattern(
    rf"(?:^|(?<=[.?!] ))(?=(?![A-Z]{{2}}){_NAME_WORD} (?![A-Z]{{2}}){_NAME_WORD})", re.MULTILINE
)
_CONTACT = pattern(
    r"\w@\w[\w-]*+\.\w|\bwww\.|\+\d[\d ()-]{8}|\(\d{3}\) ?\d{3}|\b(?:0\d{2,4} \d{3,4} ?"
    r"|\d{3}[-.]\d{3}[-.])\d{3}"
    r"|\b(?i:tel|telephone|phone|mobile|mob|cell|fax|direct|[tmp])\b[.:]* ?[+(]?\d[\d ().-]{6}"
    r"|\b\d{1,4} (?:[A-Z]\w+ ){1,2}(?:Road|Rd|Street|St|Avenue|Ave|Lane)\b"
)
_CONTACT_HINT = pattern(r"[0-9@](?:(?<=\w@)\w|(?<=\+[0-9])|(?<!@)[0-9][0-9][ .-][0-9]{3})")
_POSTSCRIPT = pattern(r"(?<!\S)(?:p\.? ?p?\.?s|btw|edit|update|n\.?b)\b[.:,]?\s", re.IGNORECASE)
_OWN_VOICE = pattern(
    r"\?(?!\w)|\b(?:I(?![.\w])|(?i:my|please|pls|also|but|still)\b)|\bi[ ']|\ud800"
)
_PROSE = pattern(
    r"n['\u2019]t\b|\b(?!IT\b|Help [A-Z])(?i:is|are|was|were|has|have|had|not|cannot|can|does|did"
    r"|it|this|that|need|want|fail\w*|works?|working|error|cancel|refund|help(?! ?desk)|why|how"
    r"|when|what|where)\b(?![@.]\w)"
)
_COMPANY = pattern(r"\n.*\b(?:Ltd|Limited|Inc|LLC|LLP|GmbH|plc)\b")
_LINK = pattern(r"https?://|\b(?:[Ff]ollow|[Ff]ind|[Vv]isit) us\b|\[cid:|[Oo]ffice hours")
_PLAIN_WORD = pattern(r"(?<!\S)(?!(?:and|for|the|von|van|der)\b)[a-z]{3,}[,.!]?(?!\S)")

SIGNATURE_CUES = Cues(
    "regards rgds wishes+best wishes+warm wishes+kind sincerely faithfully truly+yours respectfully"
    " cordially thanks thank thx cheers warmly grüße grüßen grüsse grüssen gruß mfg cordialement"
    " saludo saludos atentamente atenciosamente saluti groet groeten vänlig venlig pozdrawiam merci"
    " danke gracias grazie iphone+sent ipad+sent android+sent samsung+sent galaxy+sent phone+sent"
    " blackberry+sent huawei+sent pixel+sent smartphone+sent mobile+sent tablet+sent gmail+sent"
    " sent+mail outlook+sent outlook+get envoyé enviado inviato verzonden verstuurd gesendet"
    " ltd inc llc gmbh plc best+all"
)
# Sign-offs made of everyday words, and marks that come before or among contact details.
_TAIL_HINTS = (
    "est,",
    ",\n",
    "est\n",
    "Take care",
    "Yours,",
    "BR,",
    " day,",
    "www.",
    "-- ",
    "--\n",
    "\u2014\n",
)


def may_have_signature(text: str, words: list[bytes]) -> bool:
    """`words` are the `ascii_words` of at least the end of `text`."""
    tail = text[-_CONTACT_REACH:]
    return (
        any(map(tail.__contains__, _TAIL_HINTS))
        or tail.endswith("--")
        or SIGNATURE_CUES.are_in(words)
        or bool(_CONTACT_HINT.search(tail))
    )


def split_signature(text: str) -> tuple[str, str]:
    """The text before its signature and the text after it, such as a postscript."""
    offset = max(len(text) - _REACH, 0)
    head, tail = text[:offset], text[offset:]
    # The line break lets an app's line at the very start match like any other.
    tail = _APP_LINE.sub("", f"\n{tail}")[1:]
    span = _announced_signature(tail) or _contact_block(tail)
    if span is None:
        return head + tail, ""
    start, end = span
    return (head + tail[:start]).rstrip(), tail[end:]


def _announced_signature(text: str) -> tuple[int, int] | None:
    # The space puts each match's start at its sign-off. Only "İ" changes length in lower case.
    for match in _START.finditer(f" {text} ".replace("İ", "I").lower()):
        start, end = match.start(), match.end() - 1
        is_capital = text[start].isupper()
        before = text[:start].rstrip(" ")
        starts_line = not before or before.endswith("\n")
        ends_line = text[end:].lstrip(" ").startswith("\n")
        is_mark = bool(match["dashes"] or match["rule"])
        follows_sentence = before.endswith((".", "?", "!"))
        is_sign_off = bool(match["formal"] or (match["comma"] and is_capital))
        if not (starts_line or follows_sentence or is_sign_off or is_mark):
            continue
        if not (is_mark or match["comma"] or match["formal"] or is_capital):
            continue
        lines = _lines(text, end)
        if not lines:
            if (match["formal"] or match["dashes"]) and (starts_line or follows_sentence):
                return start, len(text)
            continue

        name = lines[0][0]
        has_contact = bool(_CONTACT.search(text, end, lines[-1][1]))
        is_sure = has_contact or bool(match["formal"])
        if match["dashes"] and starts_line and ends_line:
            # Under a line with no full stop, "--" may be Markdown's mark of a heading.
            is_set_off = before.endswith(("\n\n", ".\n", "?\n", "!\n")) or text[end] == " "
            if name and not _is_sentence(name) and (is_set_off or _is_name(name, is_sure=is_sure)):
                return start, _block_end(lines)
        elif is_mark and not (has_contact or (follows_sentence and match["dashes"])):
            continue
        elif not (starts_line or ends_line or is_sure or is_mark or match["comma"] == ","):
            continue  # "Thank you! Amazing"
        elif _is_name(name, is_sure=is_sure):
            return start, _block_end(lines)
        elif ends_line and name and not _PROSE.search(name):
            # A name in lower case needs more evidence the more words it has.
            is_first_name = name.isalpha() and match["comma"] == ","
            if is_first_name or (has_contact and name.count(" ") < 2):
                return start, _block_end(lines)
    return None


def _contact_block(text: str) -> tuple[int, int] | None:
    """A full name and contact details that end the text, with no sign-off before them."""
    if not _has_details(text[-_CONTACT_REACH:]):
        return None
    for match in _FULL_NAME.finditer(text):
        before = text[: match.start()]
        # "Send it to:" introduces details that are part of the request.
        if before.rstrip().endswith((":", " to", " is")) or not (
            before.endswith("\n\n") or before.rstrip().endswith((".", "?", "!"))
        ):
            continue
        lines = _lines(text, match.start())
        if lines and _is_name(lines[0][0], is_sure=len(lines) == 1):
            end = _block_end(lines)
            if not text[end:].strip() and _has_details(text[match.start() : end]):
                return match.start(), end
    return None


def _has_details(text: str) -> bool:
    return bool(_CONTACT.search(text) or _COMPANY.search(text))


def _lines(text: str, start: int) -> list[tuple[str, int]]:
    """The next lines that are not blank, each with its end, until the writer speaks again."""
    postscript = _POSTSCRIPT.search(text, start)
    lines: list[tuple[str, int]] = []
    end = start - 1
    for line in text[start : postscript.start() if postscript else None].split("\n"):
        end += len(line) + 1
        if _OWN_VOICE.search(line) or len(lines) == _MAX_LINES:
            break
        if line.strip():
            lines.append((line.strip(), end - line.endswith(" ")))
    if not lines and text[start:].strip():
        return [("", start)]  # Something follows, and it is no name.
    return lines


def _is_name(line: str, *, is_sure: bool) -> bool:
    """With other evidence, the line may go on to a title and an address, as in flattened mail."""
    if _PROSE.search(line):
        return False
    n_plain = len(_PLAIN_WORD.findall(line))
    n_words = len(line.split())
    if is_sure:
        starts_as_name = line[:1].isalpha() and not line[0].islower()
        return starts_as_name and (n_plain == 0 or n_plain <= n_words / 2 - 1)
    is_short = n_words <= _MAX_NAME_AND_TITLE_WORDS and line.count(",") < 3
    return (
        is_short
        and n_plain <= 1
        and bool(_NAME_LINE.match(line) or (n_words > 3 and _FULL_NAME.match(line)))
    )


def _is_sentence(line: str) -> bool:
    n_plain = len(_PLAIN_WORD.findall(line))
    return bool(_PROSE.search(line)) or n_plain > (1 if line[0].islower() else _MAX_TITLE_WORDS)


def _block_end(lines: list[tuple[str, int]]) -> int:
    """A motto reads as a sentence too, so a sentence goes only if contact details follow it."""
    end = lines[0][1]
    in_doubt = False
    for line, line_end in lines[1:]:
        if len(line) > _MAX_LINE_LENGTH and _PROSE.search(line):
            break
        if (_CONTACT.search(line) or _LINK.search(line)) and not _PROSE.search(line):
            in_doubt = False
        elif line_end - len(line) - end > 1 and not in_doubt:
            # After a blank line, even a few words may be the writer's afterthought.
            if _is_sentence(line):
                break
            in_doubt = not line[0].isupper() or bool(_PLAIN_WORD.search(line))
        elif _is_sentence(line):
            in_doubt = True
        if not in_doubt:
            end = line_end
    return end
