"""HTML as the text that it shows."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from html import escape
from html.entities import name2codepoint
from typing import Any

_SHORT = "a|b|i|q|s|u"  # These are also what formulas and programs call their variables.
_ELEMENTS = (
    "abbr|address|area|article|aside|audio|base|big|blockquote|body|br|button|canvas|caption|"
    "center|cite|code|col|colgroup|dd|del|details|div|dl|dt|em|embed|fieldset|figcaption|figure|"
    "font|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|ins|kbd|label|legend|li|link|"
    "main|map|mark|meta|nav|nobr|noscript|object|ol|option|p|picture|pre|samp|script|section|"
    "select|small|source|span|strike|strong|style|sub|summary|sup|svg|table|tbody|td|template|"
    "textarea|tfoot|th|thead|time|tr|tt|ul|var|video|wbr|xml"
)
_SIGNS = (
    rf"</(?:{_SHORT}|{_ELEMENTS})>",
    rf"<(?:{_SHORT}|{_ELEMENTS})\s+[\w:-]+=[\"'#\w][^<>]*>",
    r"<[bh]r\s*/?>|<!doctype html",
    # Within a sentence, a tag that is never closed is one that the writer talks about.
    r"^[ \t]*<(?:html|head|body|style|div|p|li)>",
    rf"&(?:#\d+|#x[\da-f]+|(?-i:apos|{'|'.join(name2codepoint)}));",
)
_TAGS = (
    r"[!?]|/[a-z][\w:-]*\s*>",
    rf"(?:{_SHORT}|[a-z]\w*[:-][\w-]+)\s*/?>",
    rf"(?:title|{_ELEMENTS})[\s/>]",
    r"[a-z][\w:-]*\s(?:[^<>]*=|hidden)",
)

RULES: dict[str, Any] = {
    "sign": f"(?im){'|'.join(_SIGNS)}",
    "not_a_tag": f"(?i)<(?!{'|'.join(_TAGS)})",
    "ending": r"(?i)</(?:body|html)\s*>",
    "most_tags": 50_000,
    "hidden": ["iframe", "noscript", "script", "style", "template", "title", "xml"],
    "hiding_style": r"(?i)display\s*:\s*none|visibility\s*:\s*hidden",
    "inline": ["b", "big", "em", "font", "i", "mark", "small", "span", "strong", "u", "wbr"],
}
"""Plain data, so that an exported model can carry them. Stored models depend on them.

A text is HTML if it has a `sign`. A plain subject may come with an HTML body, so any "<" that is
`not_a_tag` is kept, and so is all that follows an `ending`. The `inline` elements may lie
within a word.
"""


def shown_text(text: str) -> tuple[str, bool]:
    """Return what a text shows, and whether it had more tags than are read.

    >>> shown_text("<style>p {color: red}</style><p>Fish &amp; <b>c</b>hips</p>")
    ('Fish & chips', False)
    >>> shown_text("a <b and c > d")
    ('a <b and c > d', False)
    """
    if "<" not in text and "&" not in text:
        return text, False
    pieces = text.split("<", RULES["most_tags"] + 1)
    page = "<".join(pieces[: RULES["most_tags"] + 1])
    if not re.search(RULES["sign"], page):
        return text, False
    import html_text
    from lxml import etree, html

    def parse(source: str, target: _Visible | None = None) -> Any:
        parser = html.HTMLParser(encoding="utf-8", huge_tree=True, target=target)
        return etree.fromstring(f"<html>{source}".encode(errors="replace"), parser)

    tidy = re.sub(RULES["ending"], "", re.sub(RULES["not_a_tag"], "&lt;", page))
    visible = parse(tidy, _Visible(html_text.NEWLINE_TAGS | html_text.DOUBLE_NEWLINE_TAGS))
    return html_text.etree_to_text(parse(visible)), len(page) < len(text)


class _Visible:
    """A target for lxml's parser, which writes out the visible text between empty elements.

    Building and pruning the whole tree takes quadratic time for many attributes or siblings.
    """

    def __init__(self, blocks: Collection[str]) -> None:
        self._blocks, self._n_hiding = blocks, 0
        self._parts: list[str] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        is_hidden = tag in RULES["hidden"] or "hidden" in attributes
        if (
            self._n_hiding
            or is_hidden
            or re.search(RULES["hiding_style"], attributes.get("style", ""))
        ):
            self._n_hiding += 1
        else:
            self.end(tag)

    def end(self, tag: str) -> None:
        if self._n_hiding:
            self._n_hiding -= 1
        elif tag not in RULES["inline"]:
            self._parts.append(f"<{tag}></{tag}>" if tag in self._blocks else "<a></a>")

    def data(self, text: str) -> None:
        if not self._n_hiding:
            self._parts.append(escape(text, quote=False))

    def close(self) -> str:
        return "".join(self._parts)
