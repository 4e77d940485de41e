"""Small adapted models with their encoders, and what they answer.

`python -m tests.release.stored_adapted FOLDER` makes them with the installed memhead. Do that once
for each format, into tests/fixtures/adapted-N. A model records where its encoder lay, so make them
in a folder whose name may be published.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from sentence_transformers import SentenceTransformer, sentence_transformer

from memhead import Model
from tests.adapt import making
from tests.release.stored import answers

KINDS = ("graph", "library")
"""A tuning finds its weights by their places in a file, or by their digests in PyTorch."""
_WIDTH = 32


def said(model, texts):
    """What must be the same in every release."""
    info = model.info()
    return {
        "info": {name: info[name] for name in ("adapted", "labels", "rows")},
        "vectors": model.embed(texts[:3]).astype(float).round(6).tolist(),
        "answers": answers(model, texts),
    }


def _write_encoders():
    with tempfile.TemporaryDirectory() as scratch:
        bert = making.bert_folder(Path(scratch), _WIDTH, 1)
        making.with_graph(bert, Path("graph"))
        library = SentenceTransformer(str(bert), local_files_only=True)
        library.append(sentence_transformer.modules.Dense(_WIDTH, _WIDTH))
        library.save("library", create_model_card=False)


def main(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    _write_encoders()
    texts = [row["text"] for row in making.rows(12, seed=1)]
    found = {"texts": texts}
    for kind in KINDS:
        making.adapted(making.learned(kind, making.rows(180))).save(f"{kind}.memhead")
        found[kind] = said(Model.load(f"{kind}.memhead"), texts)
    Path("adapted.json").write_text(json.dumps(found, separators=(",", ":")) + "\n")
    shutil.rmtree("library.memhead.log")  # It stands for a file that was copied alone.
    for spare in (*Path().glob("*.lock"), Path("graph/model.safetensors")):
        spare.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
