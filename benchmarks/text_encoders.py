"""Text to vectors beside sentence-transformers, the time to start, and agreement of the vectors."""

from __future__ import annotations

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from sentence_transformers import SentenceTransformer

from benchmarks.measuring import data_folder, duration, print_table, run_python, side_by_side, texts
from memhead import Model

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PREFIXES = {
    MINILM: "",
    "sentence-transformers/all-mpnet-base-v2": "",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "",
    "intfloat/e5-small-v2": "query: ",
}


def main() -> None:
    messages, labels = texts(data_folder(__doc__) / "banking77/test.csv")
    model, theirs = Model(), SentenceTransformer(MINILM)
    model.learn(messages[::40], labels[::40])
    actions = {str(n): partial(theirs.encode, messages[::3], batch_size=n) for n in (16, 32, 64)}
    times = side_by_side(actions | {"ours": partial(model.embed, messages[::3])}, rounds=3)
    pairs = [("1,027 texts", times.pop("ours"), "sentence-transformers", min(times.values()))]

    # The peer loads from a folder, which spares it every question to the Hub.
    folder = snapshot_download(MINILM, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        model.save(saved := Path(scratch, "m.memhead"))
        starts = {
            "ours": f"import memhead; memhead.Model.load({str(saved)!r}).predict(['my card'])",
            "theirs": "from sentence_transformers import SentenceTransformer as S;"
            f"S({folder!r}).encode(['my card'])",
        }
        cold = side_by_side({name: partial(run_python, "-c", s) for name, s in starts.items()}, 3)
    pairs.append(("One text, cold start", cold["ours"], "sentence-transformers", cold["theirs"]))
    command = partial(run_python, "-m", "memhead", "--help")
    start = side_by_side({"help": command, "numpy": partial(run_python, "-c", "import numpy")}, 10)
    pairs.append(("`memhead --help`", start["help"], "`import numpy`", start["numpy"]))
    print_table(
        ("Task", "memhead", "Beside", "Its time", "Our share of it"),
        [(task, duration(a), peer, duration(b), f"{a / b:.2f}") for task, a, peer, b in pairs],
    )

    sample = [*messages[::100], " ".join(messages[:99]), "Wo ist meine Karte? 我的卡在哪里?"]
    rows = []
    for name, encoder in [(MINILM, None), *zip(PREFIXES, PREFIXES, strict=True)]:
        expected = SentenceTransformer(name).encode(
            sample, prompt=PREFIXES[name], normalize_embeddings=True
        )
        cosines = np.sum(Model(encoder=encoder, max_windows=1).embed(sample) * expected, axis=1)
        rows.append((encoder or "the default, through ONNX", f"{cosines.min():.6f}"))
    print_table(("Encoder", "Least cosine with sentence-transformers"), rows)


if __name__ == "__main__":
    main()
