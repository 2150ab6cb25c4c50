"""Legal notices, security banners and mailing footers, which no reply parser on PyPI removes.

Their wording varies without end, but they draw on few stock phrases. A run of sentences is a
notice if it holds a whole formula, or enough different phrases. Customers use some of them too,
so a sentence that asks a question, complains, or says "I" or "my" stays.
"""

import re
from functools import lru_cache
from itertools import pairwise

from ilk.text.cues import Cues, ascii_words
from ilk.text.patterns import pattern

_MAIL = r"(?:e-?mails?|mail|message|communication|transmission|correspondence)"
# What a notice calls itself.
_SELF = (
    rf"this (?:electronic |internet )?{_MAIL}|these (?:e-?mails|messages)"
    r"|(?:the )?information (?:contained|transmitted|in this)|the contents? of this"
    r"|information in this|this is an automat\w+"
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
    r"you(?: are|'re)? (?:receiv(?:ed|ing)|getting) this (?:\S+ )?(?:because|as)\b",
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
    r"(?:©|\(c\)|copyright) ?\d{4}\b.{0,60}all rights reserved|^all rights reserved",
    r"(?:message|e-?mail) is from outside|think before you click|^\W*external sender\b"
    r"|^\W*(?:caution|warning|attention)\W+(?:this is an )?external (?:e-?mail|sender|message)",
    r"(?:please )?(?:do not|don't) reply (?:directly )?to this|^this is an automat\w+ "
    r"(?:e-?mail|mes)",
    r"personal (?:data|information) (?:is|will be) (?:processed|handled) (?:in accordance|in line)",
    r"(?:calls|e-?mails|messages|communications) may be (?:monitored|recorded)",
    r"(?:accepts? no|(?:cannot|not) accept(?: any)?) (?:liability|responsibility) for any"
    r"|need to print this",
    rf"^this {_MAIL} was sent to \S+@\S+$",
)
_HEADING = (
    r"^\W*(?:(?:legal |e-?mail )?disclaimer|(?:confidentiality|privacy|legal|important|security)"
    r" (?:notice|note|statement|warning)|notice(?: of confidentiality)?|caution|warning|attention"
    r"|important|(?:private|privileged) (?:and|&) confidential|confidential"
    r"(?:ity)?)\b ?(?:[^\w ]|$)"
)
# Phrases of the law, at least one of which a notice must have.
_LEGAL_PHRASES = (
    r"confiden[tcz]i\w+|vertrau[e]?li\w+|vertrouwelijk\w*|riservat\w+|private\b",
    r"privileged?|proprietary|legally|protected by|applicable law|rechtlich|geschützt\w*",
    r"(?:intended|meant) (?:\w+ )?for|intended|for the use of|bestimmt|bestemd|destiné\w*|dirig\w+",
    r"addressees?|to whom|named|adressat\w*|destinat[aá]\w+|geadresseerde",
    r"solely|exclusiv\w+|sole use|ausschlie\w+|uitsluitend|esclusivamente|seuls",
    r"prohibited|forbidden|unlawful|(?:must|may) not be|nicht gestattet|interdite?|prohibid[oa]",
    r"disclaimer",
    r"disclos\w+|disseminat\w+|distribution|copying",
    r"liability|liable|(?:no|any) responsibility|warranties|be guaranteed|binding|accepts? these",
    r"(?:legal|financial|investment|tax|professional) advice|(?:does not|shall not) constitute",
    r"monitored|intercepted|error-free|free (?:of|from) virus\w*",
    r"(?:training|quality|compliance|security|informational?) (?:and \w+ )?purposes",
    r"privacy (?:notice|policy|statement)",
    r"we (?:process|handle|collect)|(?:will never|never) (?:ask|request)",
    r"registered (?:office|number|no)|(?:company|vat) (?:registration|no\b)",
    r"(?:use|exercise) caution|(?:do not|don't) (?:click|open)",
)
# Phrases that a report of a mail problem may have as well.
_MAIL_PHRASES = (
    r"recipients?|empfänger",
    r"only for|only\W*$",
    r"in error|by mistake|mistakenly|irrtümlich|par erreur|por e(?:rror|ngano)|per errore",
    r"senders?|absender|expéditeur|remitente|remetente|mittente|afzender",
    r"(?:delete|destroy|erase) (?:it|this|all|the (?:original|message|e-?mail))|notify|let us know",
    r"unauthori[sz]ed|not secure|risks?\b|beware|be careful",
    r"attachments?|files transmitted|pièces jointes|adjuntos|allegati|bijlagen?|anexos",
    r"(?:anti-?)?virus\w*|malware|phishing|malicious|scanned",
    r"personal (?:data|information)|data protection|gdpr",
    r"unsubscribe|opt[ -]out|preferences|mailing list",
    r"external|outside",
    r"links",
)
_ENOUGH = 3
_FORMULA = pattern(r"(?<!\w)(?:{})".format("|".join(_FORMULAS)))
_COUNTED = (_SELF, *_LEGAL_PHRASES, *_MAIL_PHRASES)
# With a group for each phrase, this search would take five times as long.
_PHRASE = pattern(r"\W({})".format("|".join(_COUNTED)))
_OPENER = pattern(
    rf"{_HEADING}|\W*(?:(?:please note|note)\W+(?:that )?)?(?:{_SELF}|if (?:you|this)|any |all "
    r"|we (?:process|handle|collect|accept)|unauthori|nothing in|the sender|(?:legal )?disclaimer"
    r"|(?:internet )?e-?mails? (?:are|is|can|transmission|communication))"
)
_OUTSIDE = pattern(r"external|outside|often get")
_COMPANY = pattern(
    r"(?:© ?\d{4} )?(?:[A-Z][\w&]*+ ){1,4}(?:Ltd|Limited|plc|PLC|Inc|LLC|LLP|GmbH)\.?\s*"
)
_HEADED = pattern(_HEADING)
_LONE_HEADING = pattern(rf"{_HEADING}\W*")
_OWN_VOICE = pattern(
    r"\?(?!\w)(?<!recipient\?)(?<!print this email\?)(?<!these emails\?)|\ud800"
    r"|\b(?:i(?![.\w])|my\b(?! views| employer| own\b)|mine\b|p\.?s\b|ich\b|mein|je\b|j'|mon\b"
    r"|me\b(?<!notify me)(?<!contact me)(?<!please let me)|mi\b|mijn\b|we (?:need|want|would)"
    r"|wrong(?! recipient,| person,)|(?:did|does|is|was|wo)n't\b|fail(?:s|ed|ing)\b|please help"
    r"|never (?:got|arrived|received)|(?:our|the) (?:customers?|users?) (?:can|get|got|report|say))"
)
# A notice may be run on after a request that has no full stop.
_BOUNDARY = pattern(
    r"[.!?\]*](?<!\b[A-Za-z]\.)(?<!\bno\.)(?<!\bNo\.)[ \n]\s*+|\n\s*\n\s*+|\n(?=[^a-z])"
    r"|t (?<=Learn why this is important )"
    r"|\n(?i:(?<=external email\n)|(?<=external sender\n)|(?<=use caution\n))"
    r"| (?<![A-Z]{4} )(?=(?:Th(?:is|e)|If|Please|You|To|Any|Diese|Ce|Este|Disclaimer"
    r"|Confidentiality"
    r"|Privileged|Unsubscribe"
    r"|CONFIDENTIAL\w*|DISCLAIMER|NOTICE|IMPORTANT|LEGAL|CAUTION|THIS)\b)"
)
_INNER_CAPITAL = pattern(r"(?<!\S)(?![A-Z][a-z])\S++ (?=[A-Z][a-z])")
_RULE = pattern(r"(?<![-_=*~])[-_=*~]{3,}+\s*+\Z")

# For a closing notice in none of the stock phrases: the words of the law, and those of mail.
_LEGAL_WORDS = (
    "confidential confidence privileged privilege proprietary restricted sensitive protected"
    " addressed addressee intended named accidentally mistakenly erroneously inadvertently kindly"
    " disclosure disclose distribution dissemination reliance copies prohibited forbidden permitted"
    " consent liability liable responsibility precautions arising legal legally law binding"
    " concluded contained opinions views represent monitored archived retained reviewed employer"
    " privacy policy terms conditions unsubscribe preferences seriously solely strictly thereof"
    " hereby herein"
)
_MAIL_WORDS = (
    "email emails mail message messages communication transmission attachments sender recipient"
    " recipients information material contents delete destroy erase notify inform virus viruses"
    " notice company personal data contract advice purposes secure"
)
_LEGAL_VOCABULARY = frozenset(ascii_words(_LEGAL_WORDS))
_VOCABULARY = _LEGAL_VOCABULARY.union(ascii_words(_MAIL_WORDS))
_ENOUGH_LEGAL_WORDS, _ENOUGH_WORDS, _ENOUGH_SHARE = 2, 4, 0.15
_SPEAKS_AS_SENDER = pattern(
    rf"\bth(?:is|ese) (?:{_MAIL}|note)|\b(?:e-?mails|messages) (?:sent|to|from|may)"
    rf"|\bwe\b.{{0,80}}\byour\b"
)
_REQUEST = pattern(r"(?:please|kindly) (?!note|notify|inform|advise|be |do not|see|read|refer)")

# Nearly every notice has one of these, and few other texts do.
NOTICE_CUES = Cues(
    "confidential confidentiality privileged addressee addressees disclaimer unsubscribe viruses"
    " recipient+intended recipients+intended virus+free scanned+email scanned+message"
    " printing+environment print+environment print+email print+mail print+before trees+print"
    " printing+email registered+england registered+scotland registered+ireland registered+office"
    " regulated+authority regulated+authorised receiving+because getting+because+you"
    " received+because+email receiving+stop longer+receive wish+receive opt+out external+email"
    " external+sender external+caution external+message outside+originated outside+message"
    " outside+email links+attachments often+email+get liability+no privacy+personal privacy+notice"
    " monitored+may recorded+purposes reserved+rights constitute+advice opinions+expressed"
    " views+expressed reply+automated reply+not+this processed+personal intended+this+message"
    " intended+this+email vertraulich vertrauliche umwelt+bevor confidentiel confidentiels"
    " confidentielles environnement+imprimer confidencial confidenciais riservate riservato"
    " vertrouwelijk vertrouwelijke",
    weak_cues=f"{_LEGAL_WORDS} email emails mail message messages transmission attachments sender"
    " recipient recipients notify delete destroy mistake intercepted private",
)


def strip_notices(text: str, *, after_signature: bool = False) -> str:
    """After a signature, fewer stock phrases mark a sentence as a notice."""
    cuts = [0, *(match.end() for match in _BOUNDARY.finditer(text)), len(text)]
    sentences = [part for start, end in pairwise(cuts) for part in _split_run_on(text[start:end])]
    kept: list[str] = []
    in_footer = after_signature
    position = 0
    while position < len(sentences):
        end, is_notice = _run(sentences, position, is_first=not kept, in_footer=in_footer)
        if is_notice:
            is_banner = not kept or _OUTSIDE.search("".join(sentences[position:end]).lower())
            in_footer = after_signature or not is_banner
            if kept:
                last = sentences[end - 1]
                if len(kept) > 1 and _COMPANY.fullmatch(kept[-1]) and "\n" not in kept[-1]:
                    kept.pop()  # "Example Ltd. Registered in England."
                kept[-1] = _RULE.sub("", kept[-1]) + last[len(last.rstrip()) :]
        else:
            kept += sentences[position:end]
            in_footer = in_footer and sentences[position].isspace()
        position = end
    return "".join(kept[: _legal_ending(kept)])


def _legal_ending(sentences: list[str]) -> int:
    """Where the last sentences begin to read like a notice, judged by their words alone."""
    start = len(sentences)
    found: set[bytes] = set()
    n_words = 0
    is_senders = False
    for position in range(len(sentences) - 1, 0, -1):
        words = ascii_words(sentences[position])
        known = _VOCABULARY.intersection(words)
        sentence = _fold(sentences[position])
        if (words and not known) or _OWN_VOICE.search(sentence) or _REQUEST.match(sentence):
            break
        found |= known
        n_words += len(words)
        is_senders = is_senders or bool(_SPEAKS_AS_SENDER.search(sentence))
        if (
            is_senders
            and not known.isdisjoint(_LEGAL_VOCABULARY)
            and len(found & _LEGAL_VOCABULARY) >= _ENOUGH_LEGAL_WORDS
            and len(found) >= max(_ENOUGH_WORDS, _ENOUGH_SHARE * n_words)
        ):
            start = position
            if sentences[position - 1].endswith("\n\n"):
                break  # An earlier paragraph may be the request.
    return start


def _split_run_on(sentence: str) -> list[str]:
    """Parts a request with no full stop from a notice after it, at the notice's capital letter."""
    if not _INNER_CAPITAL.search(sentence) or not NOTICE_CUES.are_in(ascii_words(sentence)):
        return [sentence]
    lowered = sentence.replace("İ", "I").lower()  # Only "İ" changes length in lower case.
    signs = [sign for sign in (_PHRASE.search(f" {lowered}"), _FORMULA.search(lowered)) if sign]
    first_sign = min((sign.start() for sign in signs), default=0)
    # The search takes in the sign's own first two letters, since it may be the capital.
    cut = max((m.end() for m in _INNER_CAPITAL.finditer(sentence, 0, first_sign + 2)), default=0)
    return [sentence[:cut], sentence[cut:]] if cut else [sentence]


def _run(sentences: list[str], start: int, *, is_first: bool, in_footer: bool) -> tuple[int, bool]:
    """Where the run of sentences that opens at `start` ends, and whether it is a notice."""
    first = _fold(sentences[start])
    if in_footer and first and not any(map(str.isalnum, first)):
        return start + 1, True  # A rule under a notice.
    has_opener = _OPENER.match(first)
    if not (has_opener or in_footer or NOTICE_CUES.are_in(ascii_words(first))):
        return start + 1, False
    phrases = _phrases(first)
    is_notice = bool((in_footer and _goes_on(phrases)) or _FORMULA.search(first))
    may_be_notice = len(phrases) > 1 or _LONE_HEADING.fullmatch(first)
    if not (is_notice or may_be_notice) or _OWN_VOICE.search(first):
        return start + 1, False

    # The request comes straight after a banner, and may well mention a recipient or a link.
    is_banner = (is_first and not in_footer) or _OUTSIDE.search(first)
    end = start + 1
    while end < len(sentences):
        sentence = _fold(sentences[end])
        if _OWN_VOICE.search(sentence):
            break
        found = _phrases(sentence)
        if is_banner:
            goes_on = len(found) > 1 or not any(map(str.isalnum, sentence))
        else:
            goes_on = _goes_on(found) or not _ends_line(sentences[end - 1])
        if not (goes_on and is_notice) and _FORMULA.search(sentence):
            # Only a heading or the like belongs to a formula that follows it.
            if not (is_notice or has_opener):
                break
            is_notice = True
        elif not goes_on:
            break
        phrases |= found
        is_banner = is_banner or _OUTSIDE.search(sentence)
        end += 1

    n_legal = len(phrases.intersection(_LEGAL_PHRASES))
    if has_opener or _SELF in phrases:
        return end, is_notice or (n_legal > 0 and len(phrases) >= _ENOUGH)
    return end, is_notice or n_legal >= _ENOUGH


def _goes_on(phrases: set[str]) -> bool:
    """Whether a sentence with these phrases continues the notice or the signature before it."""
    return len(phrases) > 1 or not phrases.isdisjoint(_LEGAL_PHRASES)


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
    return next((source for source in _COUNTED if re.fullmatch(source, phrase)), phrase)
