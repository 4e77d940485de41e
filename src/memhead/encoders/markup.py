"""HTML as the text that it shows."""

from __future__ import annotations

import re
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
_STYLE = "translate(normalize-space(@style), 'ABDEHILNOPSTVY ', 'abdehilnopstvy')"

RULES: dict[str, Any] = {
    "sign": f"(?im){'|'.join(_SIGNS)}",
    "not_a_tag": f"(?i)<(?!{'|'.join(_TAGS)})",
    "ending": r"(?i)</(?:body|html)\s*>",
    "most_tags": 100_000,
    "hidden": (
        "descendant::*[@hidden or self::style or self::script or self::title or self::template"
        " or self::xml or self::iframe or (self::noscript and parent::head) or (@style and"
        f" (contains({_STYLE}, 'display:none') or contains({_STYLE}, 'visibility:hidden')))]"
    ),
    "inline": ["b", "big", "em", "font", "i", "mark", "small", "span", "strong", "u", "wbr"],
}
"""Plain data, so that an exported model can carry them. Stored models depend on them.

A text is HTML if it has a `sign`. A plain subject may come with an HTML body, so any "<" that is
`not_a_tag` is kept, and so is all that follows an `ending`. `hidden` is an XPath. The `inline`
elements may lie within a word.
"""


def shown_text(text: str) -> tuple[str, bool]:
    """Return what a text shows, and whether it had more tags than are read.

    >>> shown_text("<style>p {color: red}</style><p>Fish &amp; <b>c</b>hips</p>")
    ('Fish & chips', False)
    >>> shown_text("a <b and c > d")
    ('a <b and c > d', False)
    """
    if ("<" not in text and "&" not in text) or not re.search(RULES["sign"], text):
        return text, False
    import html_text
    from lxml import etree, html

    pieces = text.split("<", RULES["most_tags"] + 1)
    page = re.sub(RULES["not_a_tag"], "&lt;", "<".join(pieces[: RULES["most_tags"] + 1]))
    page = re.sub(RULES["ending"], "", page)
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    tree = etree.fromstring(f"<html>{page}".encode(errors="replace"), parser)
    for element in tree.xpath(RULES["hidden"]):
        element.tag = "script"
    etree.strip_elements(tree, "script", with_tail=False)
    etree.strip_tags(tree, *RULES["inline"])
    # Parsing again joins the loose pieces of text, for which lxml would take quadratic time.
    tree = etree.fromstring(html.tostring(tree, encoding="utf-8"), parser)
    return html_text.etree_to_text(tree), len(pieces) > RULES["most_tags"] + 1
