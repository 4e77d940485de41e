"""Use a model that `memhead export` wrote, with no memhead installed.

pip install onnxruntime tokenizers html-text pillow
python run_exported.py router.onnx "Where is my card?"
python run_exported.py photos.onnx holiday.jpg
"""

import json
import re
import sys
import unicodedata
from typing import Any

import numpy as np
import onnxruntime


def shown_text(text: str, rules: dict[str, Any]) -> str:
    """Return the text that HTML shows. Any other text stays as it is."""
    if not re.search(rules["sign"], text):
        return text
    import html_text
    from lxml import etree, html

    page = "<".join(text.split("<")[: rules["most_tags"] + 1])
    page = re.sub(rules["ending"], "", re.sub(rules["not_a_tag"], "&lt;", page))
    parser = html.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    tree = etree.fromstring(f"<html>{page}".encode(), parser)
    for element in tree.xpath(rules["hidden"]):
        element.tag = "script"
    etree.strip_elements(tree, "script", with_tail=False)
    etree.strip_tags(tree, *rules["inline"])
    return html_text.etree_to_text(etree.fromstring(html.tostring(tree, encoding="utf-8"), parser))


def text_inputs(texts: list[str], notes: dict[str, str]) -> dict[str, Any]:
    """A row of tokens for each text. The graph splits a long one into windows."""
    from tokenizers import Tokenizer

    texts = [unicodedata.normalize("NFC", text.strip()) for text in texts]
    if "html" in notes:
        texts = [shown_text(text, json.loads(notes["html"])) for text in texts]
    most = int(notes.get("max_characters", sys.maxsize))
    tokenizer: Any = Tokenizer.from_str(notes["tokenizer"])
    if hasattr(tokenizer, "compile"):  # Needed from tokenizers 1.0 on.
        tokenizer = tokenizer.compile()
    tokens = tokenizer.encode_batch([notes["prefix"] + text[:most] for text in texts])
    return {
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
    return {"image": np.stack(squares)}


def classify(model: str, inputs: list[str]) -> list[Any]:
    """Return the labels, confidences, unknown flags and probabilities."""
    session = onnxruntime.InferenceSession(model)
    notes = session.get_modelmeta().custom_metadata_map
    prepare = text_inputs if "tokenizer" in notes else image_inputs
    return session.run(["label", "confidence", "unknown", "probabilities"], prepare(inputs, notes))


if __name__ == "__main__":
    for answer in zip(*classify(sys.argv[1], sys.argv[2:])[:3], strict=True):
        print(*answer)
