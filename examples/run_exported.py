"""Use a model that `memhead export` wrote, with no memhead installed.

pip install onnxruntime tokenizers html-text quotequail pillow
python run_exported.py router.onnx "Where is my card?"
python run_exported.py photos.onnx holiday.jpg
python run_exported.py orders.onnx new-orders.csv
"""

import csv
import json
import re
import sys
import unicodedata
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


class Visible:
    """A target for lxml's parser, which writes out the visible text between empty elements."""

    def __init__(self, rules: dict[str, Any], blocks: frozenset[str]) -> None:
        self.rules, self.blocks, self.n_hiding = rules, blocks, 0
        self.parts: list[str] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        by_style = re.search(self.rules["hiding_style"], attributes.get("style", ""))
        if self.n_hiding or by_style or tag in self.rules["hidden"] or "hidden" in attributes:
            self.n_hiding += 1
        else:
            self.end(tag)

    def end(self, tag: str) -> None:
        if self.n_hiding:
            self.n_hiding -= 1
        elif tag not in self.rules["inline"]:
            self.parts.append(f"<{tag}></{tag}>" if tag in self.blocks else "<a></a>")

    def data(self, text: str) -> None:
        self.parts.append("" if self.n_hiding else escape(text, quote=False))

    def close(self) -> str:
        return "".join(self.parts)


def shown_text(text: str, rules: dict[str, Any]) -> str:
    """Return the text that HTML shows. Any other text stays as it is."""
    page = "<".join(text.split("<")[: rules["most_tags"] + 1])
    if not re.search(rules["sign"], page):
        return text
    import html_text
    from lxml import etree, html

    def parse(source: str, target: Visible | None = None) -> Any:
        parser = html.HTMLParser(encoding="utf-8", huge_tree=True, target=target)
        return etree.fromstring(f"<html>{source}".encode(), parser)

    page = re.sub(rules["ending"], "", re.sub(rules["not_a_tag"], "&lt;", page))
    blocks = html_text.NEWLINE_TAGS | html_text.DOUBLE_NEWLINE_TAGS
    return str(html_text.etree_to_text(parse(parse(page, Visible(rules, blocks)))))


def own_text(text: str, rules: dict[str, Any]) -> str:
    """Return a mail without its quoted replies, unless nothing else is left."""
    if "\n" not in text or re.match(rules["forward_subject"], text):
        return text
    import quotequail

    lines = text.strip().split("\n")
    seen = [line[: rules["longest_line"]].rstrip() for line in lines[: rules["most_lines"]]]
    found = quotequail.unwrap("\n".join(seen))
    if not found or found["type"] == "quote":  # Markdown and consoles use a bare ">" too.
        return text
    n_above = len(found["text_top"].split("\n")) if "text_top" in found else 0
    own, rest = lines[:n_above], [line for line in lines[n_above:] if line.strip()]
    opening = " ".join(line[: rules["longest_line"]] for line in rest[:2])
    marked = next((place for place, line in enumerate(rest[:3]) if line.startswith(">")), None)
    if found["type"] == "forward":
        has_headers = "from" in found and ("subject" in found or "@" in found["from"])
        if not has_headers or re.search(rules["forward_line"], rest[0]):
            return text
    elif marked is None and not re.search(rules["stamp"], opening):
        return text
    if marked is not None:  # Answers may stand between the quoted lines, and below them.
        own += [line for line in rest[marked:] if not line.startswith(">")]
    kept = "\n".join(own).strip()
    is_subject = kept == found.get("subject") or re.fullmatch(rules["reply_subject"], kept)
    return text if is_subject or not kept else kept


def text_inputs(texts: list[str], notes: dict[str, str]) -> dict[str, Any]:
    """Each text as it is read, and a row of its tokens, which the graph splits into windows."""
    from tokenizers import Tokenizer

    texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    if "html" in notes:
        texts = [shown_text(text, json.loads(notes["html"])) for text in texts]
    if "quoted" in notes:
        texts = [own_text(text, json.loads(notes["quoted"])) for text in texts]
    most = int(notes.get("max_characters", sys.maxsize))
    tokenizer: Any = Tokenizer.from_str(notes["tokenizer"])
    if hasattr(tokenizer, "compile"):  # Needed from tokenizers 1.0 on.
        tokenizer = tokenizer.compile()
    tokens = tokenizer.encode_batch([notes["prefix"] + text[:most] for text in texts])
    return {
        "text": np.array([text[:most] for text in texts], object),
        "input_ids": np.array([row.ids for row in tokens], np.int64),
        "attention_mask": np.array([row.attention_mask for row in tokens], np.int64),
    }


def image_inputs(paths: list[str], notes: dict[str, str]) -> dict[str, Any]:
    from PIL import Image, ImageOps

    side, squares = int(notes["image_size"]), []
    for path in paths:
        with Image.open(path) as photo:
            photo.draft(None, (2 * side, 2 * side))
            upright = ImageOps.exif_transpose(photo).convert("RGBA")
        on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
        squares.append(on_white.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))
    return {"image": np.array(squares)}


def table_inputs(paths: list[str], notes: dict[str, str]) -> dict[str, Any]:
    """The columns of CSV files. The graph deals with empty cells and new categories."""
    rows = []
    for path in paths:
        with Path(path).open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file, restval=""):
                rows.append({"_".join(name.casefold().split()): cell for name, cell in row.items()})
    feed = {}
    for name, given in json.loads(notes["inputs"]).items():
        kind = given["kind"]
        if kind == "vector":
            sys.exit("This file takes X, which is what memhead embed gives.")
        cells = [row[given["column"]] for row in rows]
        if kind == "number":
            feed[name] = np.array([float(cell or "nan") for cell in cells])
        elif kind == "date":
            feed[name] = np.array([seconds(cell) if cell else np.nan for cell in cells])
        elif kind in ("text", "input_ids", "attention_mask"):
            is_category = json.loads(notes["columns"])[given["column"]] == "category"
            texts = [cell.casefold() for cell in cells] if is_category else cells
            feed[name] = text_inputs(texts, notes)[kind]
        else:
            feed[name] = np.array(cells, object)
    return feed


def seconds(date: str) -> float:
    """Since 1970, on the clock that an ISO date shows."""
    return datetime.fromisoformat(date).replace(tzinfo=UTC).timestamp()


def classify(model: str, inputs: list[str]) -> list[Any]:
    """Return the labels, confidences, unknown flags, probabilities and any flags for review."""
    session = onnxruntime.InferenceSession(model)
    notes = session.get_modelmeta().custom_metadata_map
    needed = [it.name for it in session.get_inputs()]
    if "image_size" in notes:
        feed = image_inputs(inputs, notes)
    elif "tokenizer" in notes and (len(needed) == 2 or len(json.loads(notes["columns"])) == 1):
        feed = text_inputs(inputs, notes)
    else:
        feed = table_inputs(inputs, notes)
    given, *others = session.run(None, {name: feed[name] for name in needed})
    if sign := notes.get("label_separator"):  # A row may have several labels.
        names = np.array(json.loads(notes["labels"]))
        given = [sign.join(names[chosen]) for chosen in given]
    return [given, *others]


if __name__ == "__main__":
    labels, confidences, unknown, _, *review = classify(sys.argv[1], sys.argv[2:])
    for answer in zip(labels, confidences, unknown, *review, strict=True):
        print(*answer)
