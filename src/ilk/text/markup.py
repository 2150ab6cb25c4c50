"""HTML to text, for whole pages and for the tags and comments that Markdown may hold.

No parser is used, because a ticket is often only partly HTML. selectolax, lxml, html-text,
inscriptis and `html.parser` all take the `<string>` of `List<string>` for a tag. On badly nested
or unclosed tags, each also either loses the text or takes quadratic time. Text needs no tree, so
one pass over the tags is enough.

A mail client's quotes come out as plain-text mail writes them, so that one set of rules decides
what to keep of both.
"""

import re
from collections import Counter
from html import unescape

from ilk.text.patterns import pattern


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_PARAGRAPHS = _names("blockquote details h1 h2 h3 h4 h5 h6 hr ol p pre table ul")
_LINES = _names(
    "address article aside body caption center dd div dl dt figcaption figure footer form header"
    " html li main nav section summary tr"
)
_CELLS = _names("td th")
_UNSEEN = _names("head noscript script style svg template title xml")
_VOID = _names("area base br col hr img input link meta source wbr")
_INLINE = _names(
    "a abbr b big button cite code colgroup del em font i ins kbd label mark nobr s samp small"
    " span strike strong sub sup tbody tfoot thead tt u"
)
_KNOWN = _PARAGRAPHS | _LINES | _CELLS | _UNSEEN | _VOID | _INLINE

# A tag never reaches past the next "<", which keeps the search linear.
_TAG = pattern(r"""<(/?)([a-zA-Z][\w:-]*+)(\s(?:=\s?"[^"<]*+"|='[^'<]*+'|[^<>])*+|/|)>""")
_COMMENT = pattern(r"<!--.*?-->", re.DOTALL)
_DECLARATION = pattern(r"<(?:!doctype|!\[(?:end)?if|\?xml)[^<>]*+>", re.IGNORECASE)
_ENTITY = pattern(r"&(?:[a-zA-Z]{2,8}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});")
_TAG_HINT = pattern(r"<(?:[/!]|(?i:br|hr|img|p|div|html|body|font|span)\b)")
_PAGE_START = pattern(
    r"\s*+<(?:(?:html|head|body|meta|style|div|p|table)\b|font |span )[^<>]*+>(?! [a-z])", re.I
)
_PAGE_END = pattern(r"</(?:html|body|div|p|table|blockquote)>\s*+\Z", re.IGNORECASE)
_JSX = pattern(r"=(?:\{|(?<=className=))|<[A-Z][a-z]++\w*+ ?/>|[(,] *+\n? *+<\w+>\s*+[<{]")
_HIDDEN = pattern(
    r"display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all|\bpreheader"
    r"|\shidden(?:=|/?$)|max-height\s*:\s*0(?![.\d])"
)
_QUOTE = pattern(
    r"""type=["']?cite|(?:gmail|protonmail|zmail)_(?:quote|attr)|yahoo_quoted|olk_src_body"""
)
_REST_IS_QUOTE = pattern(r"divrplyfwdmsg|mail-editor-reference-message")
_SIGNATURE = pattern(r"""(?:class|id)=["']?[\w -]{0,40}signature""")
_INVISIBLE = pattern("[\u00ad\u034f\u200b\ufeff]|\u200c(?!\\w)")
_SPACES = pattern(r"\s+")
_REPLY_MARKER = "-----Original Message-----"


def may_have_markup(text: str) -> bool:
    return bool(("<" in text and _TAG_HINT.search(text)) or ("&" in text and _ENTITY.search(text)))


def strip_markup(text: str) -> str:
    """What a reader would see of `text`. Angle brackets that are not HTML stay."""
    if text.startswith("&lt;") and "<" not in text:
        text = _decode_entities(text)  # An export has escaped the whole page.
    # Past the last "-->", each "<!--" would be searched to the end in vain.
    commented, last_end, rest = text.rpartition("-->")
    text = _COMMENT.sub("", commented + last_end) + rest

    bare = _DECLARATION.sub("", text)
    starts_as_page = bool(_PAGE_START.match(bare))
    if not starts_as_page and _JSX.search(text):
        return text
    closed = {name.lower() for slash, name, _ in _TAG.findall(text) if slash}
    is_page = starts_as_page or bool(_PAGE_END.search(text[-100:]))
    if not is_page and len(closed - _KNOWN) > len(closed & _KNOWN):
        return text  # XML, some of whose names are also HTML's.
    return _Renderer(closed, is_page).render(bare if is_page else text)


def _decode_entities(text: str) -> str:
    """Unlike `unescape` alone, this leaves the `&copy=2` of a URL as it is."""
    if "&" not in text:
        return text
    return _ENTITY.sub(lambda match: unescape(match[0]).replace("\xa0", " "), text)


class _Renderer:
    """Writes out the text between tags. Outside a page, the writer's own line breaks count."""

    def __init__(self, closed: set[str], is_page: bool) -> None:
        self._closed = closed
        self._is_page = is_page
        self._parts: list[str] = []
        self._has_words = False
        self._breaks = 0  # Line breaks owed before the next text.
        self._depth: Counter[str] = Counter()
        # The name and depth of the outermost element that is hidden, quoted or code.
        self._hidden: tuple[str, int] | None = None
        self._quote: tuple[str, int] | None = None
        self._code: tuple[str, int] | None = None

    def render(self, text: str) -> str:
        position = 0
        for tag in _TAG.finditer(text):
            slash, name, attributes = tag.groups()
            name = name.lower()
            if not self._is_markup(name, attributes):
                continue
            if tag.start() > position:
                self._text(text[position : tag.start()])
            position = tag.end()
            if slash:
                self._close(name)
            else:
                self._open(name, attributes.lower())
        self._text(text[position:])
        return "".join(self._parts)

    def _is_markup(self, name: str, attributes: str) -> bool:
        if self._is_page:
            return name in _KNOWN or name in self._closed or (":" in name and name[-1] != ":")
        if name in _VOID:
            return name in ("br", "hr") or (name == "img" and "src" in attributes)
        if name in _UNSEEN and name != "style":
            return False  # Outside a page, a script or a head is there to be read.
        return name in self._closed and (name in _KNOWN or name == "o:p")

    def _open(self, name: str, attributes: str) -> None:
        if name == "body":
            self._hidden = None  # `</head>` is optional.
        self._separate(name)
        if name in _VOID or attributes.endswith((" /", '"/')) or attributes == "/":
            return
        self._depth[name] += 1
        element = (name, self._depth[name])
        if self._hidden:
            return
        if name in _UNSEEN or (attributes and name != "body" and _HIDDEN.search(attributes)):
            self._hidden = element if name in self._closed else None
        elif name in ("pre", "code"):
            # Clients also put whole plain-text mails in `<pre>`, with a class or a style.
            if not self._code and not attributes:
                self._code = element
                self._write("```\n" if name == "pre" else "`")
        elif not self._quote and (attributes or name == "blockquote"):
            self._open_mail_part(element, attributes)

    def _open_mail_part(self, element: tuple[str, int], attributes: str) -> None:
        is_blockquote = element[0] == "blockquote"
        if _QUOTE.search(attributes):
            # Gmail's outer element also holds the answers typed between its blockquotes.
            if is_blockquote or "gmail_quote" not in attributes or "blockquote" not in self._closed:
                self._breaks = 2
                self._quote = element
                self._write_line(_REPLY_MARKER)
        elif is_blockquote:
            self._quote = element
        elif _REST_IS_QUOTE.search(attributes):
            self._write_line(_REPLY_MARKER)
        # With nothing before it, the writer has typed the message into the signature.
        elif _SIGNATURE.search(attributes) and self._has_words and element[0] in self._closed:
            self._hidden = element

    def _close(self, name: str) -> None:
        element = (name, self._depth[name])
        if element == self._code:
            self._write("\n```" if name == "pre" else "`")
            self._code = None
        elif element == self._hidden:
            self._hidden = None
        elif element == self._quote:
            self._quote = None
            self._breaks = 2
        self._depth[name] = max(self._depth[name] - 1, 0)
        self._separate(name)

    def _separate(self, name: str) -> None:
        if self._hidden:
            return
        if name == "br":
            self._breaks += 1
        elif name in _PARAGRAPHS:
            self._breaks = 2
        elif name in _LINES:
            self._breaks = self._breaks or 1
        elif name in _CELLS:
            self._text(" ")

    def _text(self, text: str) -> None:
        if self._hidden:
            return
        text = _decode_entities(text)
        if self._is_page and not self._code:
            text = _INVISIBLE.sub("", text)
            # A blank line amid text shows plain text that was put into a page as it was.
            if not self._depth["pre"] and "\n\n" not in text.strip():
                text = _SPACES.sub(" ", text)
            if self._parts and self._parts[-1].endswith(" "):
                text = text.lstrip(" ")
        if self._breaks and not self._code:
            words = text.lstrip()
            self._breaks = max(self._breaks, text.count("\n", 0, len(text) - len(words)))
            text = words
        self._write(text)

    def _write_line(self, line: str) -> None:
        self._breaks = self._breaks or 1
        self._write(line)
        self._breaks = 1

    def _write(self, text: str) -> None:
        if not text:
            return
        self._has_words = self._has_words or any(map(str.isalpha, text))
        if self._breaks:
            self._parts.append("\n" * min(self._breaks, 2) + ("> " if self._quote else ""))
            self._breaks = 0
        self._parts.append(text.replace("\n", "\n> ") if self._quote else text)
