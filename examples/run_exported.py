"""Use a model that `memhead export` wrote, with no memhead installed.

pip install onnxruntime tokenizers pillow
python run_exported.py router.onnx "Where is my card?"
python run_exported.py photos.onnx holiday.jpg
"""

import sys
from typing import Any

import numpy as np
import onnxruntime


def text_inputs(texts: list[str], notes: dict[str, str]) -> dict[str, Any]:
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_str(notes["tokenizer"])
    if hasattr(tokenizer, "compile"):  # Needed from tokenizers 1.0 on.
        tokenizer = tokenizer.compile()
    tokens = tokenizer.encode_batch([notes["prefix"] + text.strip() for text in texts])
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
