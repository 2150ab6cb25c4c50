"""Legal notices, security banners and mailing footers, which no reply parser on PyPI removes.

Their wording varies without end, but they draw on few stock phrases. A run of sentences is a
notice if it opens like one and holds enough different phrases. Customers use some of them too, so
a sentence that asks a question or says "I" or "my" always stays.
"""

import re
from functools import lru_cache
from itertools import pairwise

from ilk.text.cues import Cues, ascii_words

_MAIL = r"(?:e-?mails?|mail|message|communication|transmission|correspondence)"
# What a notice calls itself.
_SELF = (
    rf"this (?:electronic |internet )?{_MAIL}|these (?:e-?mails|messages)"
    r"|(?:the )?information (?:contained|transmitted|in this)|the contents? of this"
    r"|(?:diese|der inhalt dieser) (?:e-?mail|nachricht)|ce (?:message|courriel|mail)|cet e-?mail"
    r"|est[ea] (?:mensaje|correo|mensagem|e-?mail)|quest[oa] (?:messaggio|e-?mail)"
    r"|dit (?:bericht|e-?mailbericht)|deze e-?mail|il presente messaggio"
)
# Each of these is a notice by itself.
_FORMULAS = (
    r"if you(?: are|'re| were)(?: not|n't) (?:the|an?) (?:\w+ ){0,2}(?:recipient|addressee)",
    rf"if you(?: have|'ve)? (?:received?|got) this (?:\w+ )?(?:{_MAIL} )?(?:in error|by mistake)",
    r"(?:consider|think (?:of|about)) the environment|think before (?:you )?print"
    r"|(?:environment|trees?|paper)\b[^.]{0,40}\bprint(?:ing)? this|only print this"
    r"|(?:do not|don't) print this \S+ unless|an die umwelt,? bevor|pensez à l.environnement",
    r"(?:is|company|ltd\.?|limited|plc),? registered in (?:england|scotland|ireland|wales)"
    r"|^registered (?:in england|office)",
    r"(?:is|are) authori[sz]ed (?:and regulated )?by the (?:financial|prudential|central|fca)",
    r"(?:has been|was) (?:scanned|checked|swept) (?:for|by) [^.]{0,40}(?:virus|malware|security)\w*"
    r"|^\W*virus-free\b|no virus(?:es)? (?:was |were )?found in this",
    r"you(?: are|'re)? receiv(?:ed|ing) this (?:\S+ )?(?:because|as)\b",
    r"^\W*to (?:unsubscribe|stop receiving|opt[ -]out)\b[^.]{0,80}\b(?:click|visit|reply|send|go"
    r"|follow|use|e-?mail|here|update)|(?:click|tap) (?:here|this link|below) to "
    r"(?:unsubscribe|opt)"
    r"|^\W*if you (?:no longer|do not|don't|would rather not) (?:wish to |want to )?receive"
    r"|unsubscribe (?:here\W*$|\||<?http)|\| unsubscribe|you (?:can|may) unsubscribe",
    r"(?:originated|came|comes|was sent|is) from (?:outside (?:of )?(?:the|your|our) "
    r"(?:organi|comp)"
    r"|an external (?:sender|source|e-?mail|address))\w*|^\W*external (?:e-?mail|sender|message)"
    r" ?(?:[\]*:!.-]|$)|you don.t often get e-?mail from|learn why this is important",
    r"(?:do not|don't|never) (?:click|open) (?:on )?(?:any )?(?:links"
    r"|attachments)[^.]{0,40} unless",
    r"(?:views|opinions)\b[^.]{0,40}\b(?:expressed|presented)\b[^.]{0,80}\b(?:author|sender)",
    rf"^\W*this {_MAIL}[^.]{{0,40}} (?:is|are|may be|may contain|contains) (?:strictly )?"
    r"(?:\w+ (?:and|or) )?(?:confidential|privileged)(?: (?:and|or) \w+)?(?: information)?\W*$",
    r"(?:©|\(c\)|copyright) ?\d{4}.{0,60}all rights reserved",
)
_HEADING = (
    r"^\W*(?:(?:legal |e-?mail )?disclaimer|(?:confidentiality|privacy|legal|important|security)"
    r" (?:notice|note|statement|warning)|notice(?: of confidentiality)?|caution|warning|attention"
    r"|important|(?:private|privileged) (?:and|&) confidential|confidential"
    r"(?:ity)?)\b ?(?:[^\w ]|$)"
)
# Any three of these, or of the two above, make a notice.
_PHRASES = (
    r"confiden[tcz]i\w+|vertrau[e]?li\w+|vertrouwelijk\w*|riservat\w+|private\b",
    r"privileged?|proprietary|legally|protected by|rechtlich|geschützt\w*",
    r"(?:intended|meant) (?:\w+ )?for|intended|bestimmt|bestemd|destiné\w*|dirig\w+",
    r"recipients?|addressees?|addressed|named|adressat\w*|empfänger|destinat[aá]\w+|geadresseerde",
    r"solely|exclusiv\w+|sole use|only for|only\W*$|ausschlie\w+|uitsluitend|esclusivamente|seuls",
    r"in error|by mistake|mistakenly|irrtümlich|par erreur|por e(?:rror|ngano)|per errore",
    r"senders?|absender|expéditeur|remitente|remetente|mittente|afzender",
    r"(?:delete|destroy|erase) (?:it|this|all|the (?:original|message|e-?mail))|notify",
    r"prohibited|forbidden|unlawful|unauthori[sz]ed|nicht gestattet|interdite?|prohibid[oa]",
    r"disclos\w+|disseminat\w+|distribut\w+|copying",
    r"attachments?|files transmitted|pièces jointes|adjuntos|allegati|bijlagen?|anexos",
    r"(?:anti-?)?virus\w*|malware|phishing|malicious",
    r"liability|liable|(?:no|any) responsibility|warrant(?:y|ies)\b|guaranteed?|binding",
    r"(?:legal|financial|investment|tax|professional) advice|(?:does not|shall not) constitute",
    r"monitored|recorded|intercepted|scanned|error-free",
    r"(?:training|quality|compliance|security|informational?) (?:and \w+ )?purposes",
    r"privacy (?:notice|policy|statement)|data protection|gdpr",
    r"personal (?:data|information)",
    r"we (?:process|handle|collect|accept no|will never|never ask)|accepts no",
    r"registered (?:office|address|number|no)|(?:company|vat) (?:registration|number|no)",
    r"unsubscribe|opt[ -]out|preferences|mailing list|was sent to",
    r"(?:do not|don't) (?:reply|click|open)|(?:use|exercise) caution|be careful|automatically gen",
    r"external|outside",
    r"links",
)
_ENOUGH = 3
_FORMULA = re.compile(r"(?<!\w)(?:{})".format("|".join(_FORMULAS)))
_COUNTED = (_SELF, *_PHRASES)
# With a group for each phrase, this search would take five times as long.
_PHRASE = re.compile(r"\W({})".format("|".join(_COUNTED)))
_OPENER = re.compile(
    rf"{_HEADING}|\W*(?:(?:please note|note)\W+(?:that )?)?(?:{_SELF}|if (?:you|this)|any |all "
    rf"|we (?:process|handle|collect|accept)|unauthori|nothing in|(?:internet |e-?){_MAIL}|calls )"
)
_HEADED = re.compile(_HEADING)
_LONE_HEADING = re.compile(rf"{_HEADING}\W*")
_OWN_VOICE = re.compile(
    r"\?(?!\w)|\b(?:i(?![.\w])|my\b|me\b(?<!notify me)(?<!contact me)|mine\b|p\.?s\b|ich\b|mein"
    r"|je\b|j'|mon\b|mi\b|mijn\b|we (?:need|want|would|can't|cannot (?!accept|guar)))|\ud800"
)
# A notice may be run on after a request that has no full stop.
_BOUNDARY = re.compile(
    r"[.!?\]*](?<!\b[A-Za-z]\.)(?<!\bno\.)(?<!\bNo\.)[ \n]\s*+|\n\s*\n\s*+|\n(?=[^a-z])"
    r"|t (?<=Learn why this is important )"
    r"| (?<![A-Z] )(?=(?:Th(?:is|e)|If|Please|You|To|Any|Diese|Ce|Este|Disclaimer|Confidentiality"
    r"|CONFIDENTIAL\w*|DISCLAIMER|NOTICE|IMPORTANT|LEGAL|CAUTION|THIS)\b)"
)
_RULE = re.compile(r"(?<![-_=*~])[-_=*~]{3,}+\s*+\Z")

# Nearly every notice has one of these, and few other texts do.
NOTICE_CUES = Cues(
    "confidential confidentiality privileged addressee addressees disclaimer unsubscribe"
    " recipient+intended recipients+intended recipient+named recipient+only sender+error"
    " sender+mistake sender+notify sender+delete received+mistake prohibited+strictly"
    " viruses virus+email virus+mail virus+message virus+free scanned+email scanned+message"
    " environment+printing environment+print+email environment+print+mail print+think+before"
    " trees+print paper+print printing+email registered+england registered+scotland"
    " registered+ireland registered+office regulated+authority regulated+authorised"
    " receiving+because+email receiving+because+message received+because+email receiving+stop"
    " receiving+because+subscribed receive+longer+emails receive+wish opt+out"
    " external+email external+sender external+caution external+message outside+originated"
    " outside+caution links+attachments often+email+get liability+accept liability+accepts"
    " liability+email privacy+personal monitored+purposes recorded+purposes reserved+rights"
    " constitute+advice constitute+email opinions+expressed views+expressed automatically+reply"
    " mistake+this+message mistake+this+email intended+this+message intended+this+email"
    " intended+this+mail intended+this+communication privacy+notice learn+why+important"
    " vertraulich vertrauliche umwelt+bevor confidentiel confidentiels confidentielles"
    " environnement+imprimer confidencial confidenciais riservate riservato vertrouwelijk"
    " vertrouwelijke"
)


def strip_notices(text: str, *, after_signature: bool = False) -> str:
    """After a signature, one stock phrase is enough to mark a sentence as a notice."""
    cuts = [0, *(match.end() for match in _BOUNDARY.finditer(text)), len(text)]
    sentences = [text[start:end] for start, end in pairwise(cuts)]
    kept: list[str] = []
    in_footer = after_signature
    position = 0
    while position < len(sentences):
        end, is_notice = _run(sentences, position, is_banner=not kept, in_footer=in_footer)
        if is_notice:
            in_footer = bool(kept) or after_signature
            if kept:
                last = sentences[end - 1]
                kept[-1] = _RULE.sub("", kept[-1]) + last[len(last.rstrip()) :]
        else:
            kept += sentences[position:end]
            in_footer = in_footer and not any(map(str.isalpha, sentences[position]))
        position = end
    return "".join(kept)


def _run(sentences: list[str], start: int, *, is_banner: bool, in_footer: bool) -> tuple[int, bool]:
    """Where the run of sentences that opens at `start` ends, and whether it is a notice."""
    first = _fold(sentences[start])
    may_open = _OPENER.match(first)
    if not (may_open or in_footer or NOTICE_CUES.are_in(ascii_words(first))):
        return start + 1, False
    phrases = _phrases(first)
    is_notice = bool((in_footer and phrases) or _FORMULA.search(first))
    opens = may_open and (len(phrases) > 1 or _LONE_HEADING.fullmatch(first))
    if not (is_notice or opens) or _OWN_VOICE.search(first):
        return start + 1, False

    end = start + 1
    while end < len(sentences):
        sentence = _fold(sentences[end])
        if _OWN_VOICE.search(sentence):
            break
        found = _phrases(sentence)
        if (is_banner or not is_notice or not found) and _FORMULA.search(sentence):
            is_notice = True
        elif is_banner and not in_footer:
            # The request comes next, and may well mention a recipient or a link.
            if len(found) < 2:
                break
        elif not found and _ends_line(sentences[end - 1]):
            break
        phrases |= found
        end += 1
    return end, is_notice or len(phrases) >= _ENOUGH


def _ends_line(sentence: str) -> bool:
    """Whether a line break follows that is not there only to wrap a long line."""
    words = sentence.rstrip()
    breaks = sentence.count("\n", len(words))
    return breaks > 1 or (breaks == 1 and words.endswith((".", "!", "]", "*")))


def _fold(text: str) -> str:
    return " ".join(text.lower().replace("\u2019", "'").split())


def _phrases(folded: str) -> set[str]:
    """The patterns of the stock phrases that a sentence holds."""
    phrases = set(map(_pattern_of, _PHRASE.findall(f" {folded}")))
    return phrases | {_HEADING} if _HEADED.match(folded) else phrases


@lru_cache(maxsize=1024)
def _pattern_of(phrase: str) -> str:
    return next((pattern for pattern in _COUNTED if re.fullmatch(pattern, phrase)), phrase)
