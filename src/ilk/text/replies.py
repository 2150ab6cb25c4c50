"""Where a mail's own words end, and the message that it answers or forwards begins.

The rules are ilk's own. mail-parser-reply and email-reply-parser find under two thirds of the
replies in this module's tests and none in mail flattened to one line, and they cut text from one
GitHub issue in sixteen. quotequail leaves the attribution, and takes milliseconds for an issue.
"""

import re
from dataclasses import dataclass

from ilk.text.patterns import pattern

# The longest attribution ("On ..., X wrote:") or header value, in characters.
_MAX_LINE = 240
_MAX_COVER_NOTE = 200

_VERBS = (
    "wrote",
    "writes",
    "écrit",
    "escribió",
    "scritto",
    "escreveu",
    "pisze",
    "(a)",
    "kirjoitti",
)
# German, Dutch and the Nordic languages name the writer after the verb.
_VERBS_BEFORE_NAME = ("schrieb", "schreef", "skrev")
_HEADER_NAMES = {
    "from": "From|Von|De|Da|Van|Från|Fra|Od|От",
    "sent": "Sent|Gesendet|Envoyé|Enviad[oa](?: el| em)?|Inviato|Verzonden|Skickat|Sendt|Wysłano"
    "|Отправлено",
    "date": "Date|Datum|Fecha|Data|Dato",
    "to": "To|An|À|Para|A|Aan|Till?|Do|Кому",
    "subject": "Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne|Temat|Тема",
    "other": "C[cC]|Bcc|Reply-To|Importance|Attachments",
}
_HEADER = pattern(
    r"(?<![^\s>])\**+(?:{})\s?:\**+(?!\S)".format(
        "|".join(f"(?P<{field}>{names})" for field, names in _HEADER_NAMES.items())
    )
)
_HINT_ENDINGS = (
    *_VERBS,
    *_HEADER_NAMES["from"].split("|"),
    *(f"{word}{space}" for word in ("écrit", "De") for space in " \xa0"),
)
# Starting from the colon lets `re` skip to each one, at a tenth of the cost of seeking the words.
_COLON_HINT = pattern(
    r":(?=[\s*>]|$)(?:\s*+>|{})".format(
        "|".join(f"(?<={re.escape(ending)}:)" for ending in _HINT_ENDINGS)
    )
)
_RULE_HINT = pattern(r"-- ?[A-Za-z][\w '-]{8,40}--")
_VERB = pattern(
    r"(?:{})\s?:|wrote ?---++|(?:{})\b(?:[^:\n]|:\d|\n(?!\n)){{0,120}}+:|:(?=\s*+>)".format(
        "|".join(map(re.escape, _VERBS)), "|".join(_VERBS_BEFORE_NAME)
    )
)
_DATE_START = pattern(
    r"(?<![^\s>])(?:-{2,9} ?)?(?:(?:In(?= a message dated)|On|Am|Le|El|Il(?: giorno)?|Op"
    r"|Em|Den|På|W dniu|Dnia|At)\s"
    r"(?:a message dated )?"
    r"(?=(?:[\w-]++[.,]*+\s){0,2}\d|\w+day\b|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Montag|lundi)\b)"
    r"|(?<!On )\d{4}[-/]\d\d?[-/]\d\d?\b)"
)
_TIME_OR_ADDRESS = pattern(r"\d:\d\d|\w@\w|\b20\d\d\b|\d/\d\d?/\d")
_ADDRESS = pattern(r"\w@[\w-]++\.\w")
_OTHER_ENDING = pattern(r"(?:\w>| said| replied| commented):\Z")
_SAID_ON_DATE = pattern(r"\b(?:wrote|said|replied|commented) on \w+")
_NAME_AND_VERB = pattern(r"""(?:[A-Z@"][\w.'"-]*+,? ){1,4}(?:<[^<>]*+> )?(?:a |ha )?\w+ ?:""")
_NAMED_WRITER = pattern(r"[A-Z]\w+ wrote:\Z")
_SENTENCE_END = pattern(r"\n|[?!] |[a-z]{4}\. ")
_SEPARATOR = pattern(
    r"(?:(?<![-_=*])[-_=*]{2,}+ ?|^)(?:original (?:message|e?-?mail)|original(?= ?--)"
    r"|reply message|previous message"
    r"|ursprüngliche nachricht|original-?nachricht|message d.origine|mensaje original"
    r"|messaggio originale|mensagem original|oorspronkelijk bericht|ursprungligt meddelande"
    r"|(?P<forward>(?:begin )?forwarded message|weitergeleitete nachricht|message transféré"
    r"|mensaje reenviado|messaggio inoltrato|mensagem encaminhada|doorgestuurd bericht))"
    r"(?: ?[-_=*]{2,}+|:?$)|(?P<begin>begin forwarded message"
    r"|anfang der weitergeleiteten nachricht):"
    r"|(?:(?<![-#=*])[-#=*]{2,}+ ?|^)(?:please )?(?:type |write |do not write )?(?:your )?"
    r"(?:reply |replies |respond )?(?:above|below) this line[^\n#=*-]{0,40}+[-#=*]*+",
    re.IGNORECASE | re.MULTILINE,
)
_SEPARATOR_HINTS = (
    "his line",
    "HIS LINE",
    "riginal Message",
    "riginal message",
    "warded message",
    "eiteten Nachr",
)
_QUOTED_LINES = pattern(r"^(?: {0,3}>.*+\n?)++", re.MULTILINE)
_QUOTE_MARK = pattern(r"^ {0,3}> ?", re.MULTILINE)
_QUOTE_NEXT = pattern(r"\s*+>")
_LETTER = pattern(
    r"\A\s*+(?:dear|hi|hello)\b|^(?:\w+ )?(?:regards|sincerely),?$|^thank(?:s"
    r"| you) for (?:your|con)",
    re.IGNORECASE | re.MULTILINE,
)
_TO_CUSTOMER = pattern(r"\b(?:your|our|we)\b", re.IGNORECASE)
_TECHNICAL = pattern(r"error|exception|warning|fail|[\ud800=_{}\\]|^[>#$]", re.I | re.MULTILINE)
_FORWARD_SUBJECT = pattern(r"\s*+(?:subject: )?(?:fwd?|wg|tr):", re.IGNORECASE)
_GREETING = pattern(
    r"\s*+(?i:hi|hello|hey|dear|good (?:morning|afternoon|evening)|hallo|bonjour|hola)\b"
    r"(?: (?:[A-Z]\w*+|team|all|there|support)){0,2}[\s,.!:]*+"
)
_POINTER = pattern(
    r"\b(?:fy[ia]|fwd?|forward(?:ed|ing)?|below|attached|updates?|news|thoughts|bump|reminder"
    r"|follow(?:ing)?|advise|handle|look|(?<!the )(?<!your )help|unten|dessous|abajo"
    r"|(?<!the )info(?:rmation)?)\b"
)
_FILLER = pattern(
    r"\b(?:am?|an[dy]?|a[st]|can|could|customers?|e|e?mail|for|from|have|here|i[st]?|into|just"
    r"|kindly|m|message|note|one?|our|per|please|pls|re|read|s|see|take|thanks?|the|this|to|u[ps]"
    r"|with|would|your?|bitte|siehe|zur|voir|ci|pour|ver)\b"
)
_SEE_BELOW = pattern(r"\Afyi\b|\bforwarding (?:this|the|a)\b|\bsee (?:\w+ ){0,3}below\b")
_WORD = pattern(r"\w+")


@dataclass(frozen=True, slots=True)
class Thread:
    """A mail's own words, and the earlier messages without the first one's heading."""

    own: str
    earlier: str = ""
    is_forward: bool = False


@dataclass(frozen=True, slots=True)
class _Heading:
    """The attribution, separator or header block that introduces an earlier message."""

    start: int
    end: int
    is_forward: bool = False
    subject: str = ""


def may_have_reply(text: str) -> bool:
    return (">" in text and "\n>" in text) or _may_have_heading(text)


def split_thread(text: str) -> Thread:
    """Answers typed below or between quoted lines count as the mail's own words."""
    heading = _first_heading(text)
    if heading is None:
        return _split_bare_quote(text)
    before, rest = text[: heading.start], text[heading.end :]
    line_start = before.rfind("\n") + 1
    if before[line_start:].lstrip().startswith(">"):
        # The heading is itself quoted, so the quote begins with the run of lines that holds it.
        quote = next((q for q in _QUOTED_LINES.finditer(text) if q.end() > heading.start), None)
        if quote:
            before, rest = text[: quote.start()], text[quote.start() :]
    own = _without_rule(before)
    if _QUOTE_NEXT.match(rest):
        rest = rest.lstrip()
        answers = _QUOTED_LINES.sub("", rest)
        later = _first_heading(answers)
        own = f"{own}\n{answers[: later.start] if later else answers}"
        rest = _QUOTE_MARK.sub("", "".join(_QUOTED_LINES.findall(rest)))
    elif not own.strip():
        own = heading.subject  # The headers are those of the mail itself.
        return Thread(own, rest, is_forward=True)

    is_forward = heading.is_forward or bool(_FORWARD_SUBJECT.match(own))
    # Clients stack headings: a separator and then a header block, for instance.
    for _ in range(3):
        following = _first_heading(rest[: len(_HEADER_NAMES) * _MAX_LINE])
        if following is None or _WORD.search(rest, 0, following.start):
            break
        is_forward |= following.is_forward
        rest = rest[following.end :]
    return Thread(own, rest, is_forward)


def is_greeting(text: str) -> bool:
    return bool(_GREETING.fullmatch(text))


def is_cover_note(text: str) -> bool:
    """Whether `text` says nothing, or only points at the message below it."""
    greeting = _GREETING.match(text)
    note = text[greeting.end() if greeting else 0 :].strip().lower()
    if len(note) > _MAX_COVER_NOTE:
        return False
    if not note.strip("-_=*?. \n") or _SEE_BELOW.search(note):
        return True
    rest, n_pointers = _POINTER.subn("", note)
    return n_pointers > 0 and not _WORD.search(_FILLER.sub("", rest))


def _may_have_heading(text: str) -> bool:
    return _may_have_attribution(text) or _may_have_separator(text)


def _may_have_attribution(text: str) -> bool:
    return ":" in text and (
        bool(_COLON_HINT.search(text)) or " schr" in text or " skrev" in text or "wrote -" in text
    )


def _may_have_separator(text: str) -> bool:
    return any(map(text.__contains__, _SEPARATOR_HINTS)) or bool(_RULE_HINT.search(text))


def _first_heading(text: str) -> _Heading | None:
    headings = []
    if _may_have_attribution(text):
        headings += [_first_attribution(text), _first_header_block(text)]
    if _may_have_separator(text) and (match := _SEPARATOR.search(text)):
        headings.append(_Heading(*match.span(), bool(match["forward"] or match["begin"])))
    return min(filter(None, headings), key=lambda heading: heading.start, default=None)


def _first_attribution(text: str) -> _Heading | None:
    previous_end = 0
    for verb in _VERB.finditer(text):
        end = verb.end()
        earliest = max(previous_end, verb.start() - _MAX_LINE)
        earliest = max(earliest, text.rfind("\n\n", earliest, verb.start()))
        previous_end = end
        if text.endswith(("I ", "we ", "We "), 0, verb.start()):
            continue
        is_quoted = _QUOTE_NEXT.match(text, end)
        has_verb = verb[0] != ":"
        # The last date is the attribution's: an earlier one belongs to the request.
        if dates := list(_DATE_START.finditer(text, earliest, verb.start())):
            start = dates[-1].start()
            line = text[start:end]
            is_formal = _TIME_OR_ADDRESS.search(line) or _NAMED_WRITER.search(line)
            is_alone = text[start - 1 : start] in "\n" and text[end : end + 1] == "\n"
            if has_verb:
                is_attribution = bool(is_quoted or is_formal or is_alone)
            else:
                is_attribution = bool(_OTHER_ENDING.search(line))
            if is_attribution and not _runs_on(line):
                return _Heading(start, end)
        if is_quoted:
            breaks = _SENTENCE_END.finditer(text, earliest, verb.start())
            start = max((match.end() for match in breaks), default=earliest)
            line = text[start:end]
            if has_verb and _NAME_AND_VERB.fullmatch(line):
                return _Heading(start, end)
            quoted = text[is_quoted.end() : is_quoted.end() + _MAX_LINE]
            # With neither a date nor a name to start from, only a line of its own will do.
            if (
                text[start - 1 : start] == "\n"
                and "\n" in is_quoted[0]
                and not _runs_on(f" {line}")
            ):
                is_signed = _ADDRESS.search(line) or _SAID_ON_DATE.search(line)
                if is_signed or (has_verb and not _TECHNICAL.search(quoted)):
                    return _Heading(start, end)
            elif has_verb and "\n" not in is_quoted[0] and not _TECHNICAL.search(quoted):
                return _Heading(verb.start(), end)  # Nothing shows where the attribution starts.
    return None


def _runs_on(attribution: str) -> bool:
    """Whether this is rather the writer's own account: "On 3 May I paid, and Shop wrote:"."""
    return attribution.count("\n") > 2 or any(word in attribution for word in (" I ", " my ", "? "))


def _first_header_block(text: str) -> _Heading | None:
    block: dict[str | None, re.Match[str]] = {}
    end = 0
    for header in _HEADER.finditer(text):
        is_repeat = header.lastgroup in block and header.lastgroup != "other"
        if is_repeat or header.start() - end > _MAX_LINE or text.count("\n", end, header.end()) > 2:
            if heading := _as_heading(text, block, end):
                return heading
            block = {}
        block.setdefault(header.lastgroup, header)
        end = header.end()
    return _as_heading(text, block, end)


def _as_heading(text: str, block: dict[str | None, re.Match[str]], end: int) -> _Heading | None:
    """A journey or a transfer also has a From, a To and a Date, but no Subject or address."""
    if "from" not in block:
        return None
    sender = text[block["from"].end() : block["from"].end() + _MAX_LINE].partition("\n")[0]
    is_dated_mail = ("sent" in block or "date" in block) and "<" in sender and "@" in sender
    if not (is_dated_mail or (len(block) > 2 and ("subject" in block or "sent" in block))):
        return None
    start = min(header.start() for header in block.values())
    if text.find("\n", start, end) < 0:
        return _Heading(start, end)  # On one line, nothing shows where the last value ends.
    subject = block.get("subject")
    title = text[subject.end() : _line_end(text, subject.end())] if subject else ""
    return _Heading(start, _line_end(text, end), subject=title)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return end if end >= 0 else len(text)


def _without_rule(text: str) -> str:
    text = text.rstrip()
    return text.rstrip("-_=").rstrip() if text.endswith(("---", "___", "===")) else text


def _split_bare_quote(text: str) -> Thread:
    """With no attribution, `>` is Markdown unless it ends the text and reads like a letter."""
    last_line = text.rstrip().rpartition("\n")[2]
    if not last_line.startswith(">") or not (quote := _QUOTED_LINES.search(text)):
        return Thread(text)
    own, earlier = text[: quote.start()], _QUOTE_MARK.sub("", quote[0])
    if text[quote.end() :].strip() or not own.strip() or own.rstrip().endswith(":"):
        return Thread(text)
    if _LETTER.search(earlier) or (_TO_CUSTOMER.search(earlier) and not _TECHNICAL.search(earlier)):
        return Thread(own, earlier)
    return Thread(text)
