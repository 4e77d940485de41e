"""Small stored files of every kind, with what they answer.

`python -m tests.release.stored FOLDER` makes them with the installed memhead. Do that once for
each format, into tests/fixtures/format-N. A model records where its encoder lay, so make them in
a folder whose name may be published.
"""

import contextlib
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import torch

import memhead
from memhead import Model, nn, river
from tests import tiny

ENCODERS = {"text": "text-encoder", "photo": "photo-encoder.onnx", "table": "text-encoder"}
HEADS = {"growing": {"max_units": 8}, "memory": {"n_units": 4}}
TEXTS = ["Where is my card?", "I want a refund", "Reset my password", "Is it raining?"]


def answers(model, data):
    """Every label's probability for each row, in JSON values."""
    found = model.predict(data, top=len(model.labels))
    rows = zip(found.labels, found.confidence.tolist(), found.runners_up, strict=True)
    shares = [dict([(label, share), *others]) for label, share, others in rows]
    return {
        "ids": found.ids,
        "labels": found.labels,
        "unknown": found.unknown.tolist(),
        "probabilities": [[round(row[label], 7) for label in model.labels] for row in shares],
    }


def data(kind, name):
    return Path(f"{kind}-{name}" + ("" if kind == "photo" else ".csv"))


def vectors(n_rows, seed):
    """Three classes that overlap, so that probabilities are far from 0 and 1."""
    labels = np.arange(n_rows) % 3
    rows = np.random.default_rng(seed).normal(size=(n_rows, 3)) + 1.5 * np.eye(3)[labels]
    return rows.round(3), np.array(["c", "a", "b"])[labels]


def as_dicts(rows):
    return [dict(zip("xyz", row, strict=True)) for row in rows.tolist()]


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        nn.MemoryConv2d(1, 2, 2, n_units=3), torch.nn.Flatten(), nn.MemoryLinear(8, 3, n_units=3)
    )


def pictures():
    return torch.tensor(vectors(18, seed=0)[0], dtype=torch.float32).view(6, 1, 3, 3)


def learner():
    torch.manual_seed(0)
    return nn.SlowLearner(torch.nn.Linear(3, 4), epochs=2, batch_size=8)


def task(number):
    rows = torch.tensor(vectors(18, seed=number)[0], dtype=torch.float32) + 3 * number
    return torch.utils.data.TensorDataset(rows, torch.arange(18) % 3 + 3 * number)


def _write_data():
    lessons = {"first": "cards refunds", "second": "greetings", "third": "taxes"}
    lessons |= dict.fromkeys(("held-out", "queries"), "cards refunds greetings taxes")
    colours = dict(zip(tiny.TOPICS, ("red", "green", "blue", "red"), strict=True))
    for seed, (name, topics) in enumerate(lessons.items()):
        rng, n_rows = np.random.default_rng(seed), 3 if name == "queries" else 12
        texts, table = [], []
        for row, (text, topic) in enumerate(tiny.texts(*topics.split(), n_rows=n_rows, seed=seed)):
            text += " " + " ".join(rng.choice(tiny.VOCABULARY[4:], 3))
            texts.append((f"{name}-{row}", text, topic))
            for size in range(3):  # Over 8 labels, so that only the nearest are measured.
                price = f"{1000 + 9 * size + 3 * rng.normal():.2f}" if rng.random() > 0.1 else "n/a"
                cells = (price.replace(".", ","), rng.choice(["air", "road", ""]), size > 1)
                table.append((f"{name}-{row}-{size}", text, *cells, topic + "+" * size))
        tiny.write_csv(data("text", name), texts, ("id", "text", "label"))
        header = ("id", "text", "price", "delivery", "wrapped", "label")
        tiny.write_csv(data("table", name), table, header, delimiter=";")
        for number, topic in enumerate(topics.split()):
            folder = data("photo", name) / topic
            tiny.write_photos(folder, colours[topic], 2, suffix=".jpg", seed=9 * seed + number)


def _model_with_a_log(kind, head):
    """Return what the model says after each change."""
    path, versions = Path(f"{kind}-{head}.memhead"), []

    @contextlib.contextmanager
    def changed():
        with Model.edit(path, head, ENCODERS[kind], **HEADS[head]) as model:
            yield model
        versions.append({"info": model.info(), "answers": answers(model, data(kind, "queries"))})

    with changed() as model:
        record = "inputs" if head == "growing" else None
        model.learn(data(kind, "first"), id=None if kind == "photo" else "id", record=record)
    with changed() as model:
        model.learn(data(kind, "second"), align=False)
    with changed() as model:
        model.rename("cards", "wallet")
    if head == "growing":
        with changed() as model:
            model.align()
        with changed() as model:
            model.calibrate(data(kind, "held-out"), keep=0.6)
    return {"versions": versions, "history": Model.history(path)}


def _default_encoder():
    """A model of a Hub encoder's wide vectors, which are folded to find the nearest classes."""
    things = ["card", "refund", "password", "loan", "tax", "bill", "address", "fee", "transfer"]
    rows = [(f"{start} my {it}", it) for it in things for start in ("Where is", "Help with")]
    model = Model()
    model.learn(*zip(*rows, strict=True))
    model.save("default-encoder.memhead")
    return answers(model, TEXTS)


def _classifiers():
    (X, y), queries, found = vectors(450, seed=0), 2 * vectors(9, seed=1)[0], {}
    fitted = {
        "growing": memhead.GrowingHeadClassifier(n_jobs=1).fit(X, y),
        "aligned": memhead.GrowingHeadClassifier(max_units=20).fit(X, y).align(),
        "memory": memhead.MemoryHeadClassifier(4).partial_fit(X, y, classes=list("abcd")),
    }
    fitted["aligned"].calibrate(*vectors(60, seed=2), keep=0.7)
    for name, classifier in fitted.items():
        found[f"sklearn-{name}"] = {
            "parameters": classifier.get_params(),
            "probabilities": classifier.predict_proba(queries).tolist(),
            "unknown": classifier.predict_unknown(queries).tolist(),
        }
        Path(f"sklearn-{name}.pickle").write_bytes(pickle.dumps(classifier))
    model = Model(max_units=20)
    model.learn(X, y)
    Path("model.pickle").write_bytes(pickle.dumps(model))
    found["model"] = answers(model, vectors(9, seed=1)[0])
    streams = {"growing": river.GrowingHeadClassifier(20), "memory": river.MemoryHeadClassifier(4)}
    for name, classifier in streams.items():
        for row, label in zip(as_dicts(X[:200]), y.tolist(), strict=False):
            classifier.learn_one(row, label)
        found[f"river-{name}"] = list(map(classifier.predict_proba_one, as_dicts(queries)))
        Path(f"river-{name}.pickle").write_bytes(pickle.dumps(classifier))
    return found


def decided(model, queries):
    """What a model with a precision target answers, whether a row has one label or several."""
    found = model.predict(queries)
    flags = {"unknown": found.unknown.tolist(), "review": found.review.tolist()}
    return flags | {"labels": found.labels, "confidence": found.confidence.round(7).tolist()}


def mixed_rows(n_rows, seed):
    """Texts beside a number with gaps, so that there are both kinds of regression."""
    sizes = np.random.default_rng(seed).normal(size=2 * n_rows).round(2).tolist()
    texts = tiny.texts("cards", "taxes", n_rows=n_rows, seed=seed)
    return [
        {"text": text, "size": size if at % 7 else None, "label": [topic, *["big"] * (size > 0)]}
        for at, ((text, topic), size) in enumerate(zip(texts, sizes, strict=True))
    ]


def _decisions():
    found = {}
    with Model.edit("several.memhead", encoder=ENCODERS["text"], columns={"text": "text"}) as model:
        model.learn(mixed_rows(12, 0), multi_label=True, label_separator="|")
        model.calibrate(mixed_rows(40, 1), precision=0.8)
    found["several"] = decided(model, mixed_rows(4, 2))
    with Model.edit("none.memhead") as model:
        model.learn(*vectors(60, seed=0), none_label="c")
        model.calibrate(*vectors(300, seed=1), precision=0.7)
    found["none"] = decided(model, vectors(9, seed=2)[0])
    (X, _), queries = vectors(30, seed=0), vectors(9, seed=1)[0]
    classifier = memhead.GrowingHeadClassifier().fit(X, X > 0.5).align()
    Path("sklearn-several.pickle").write_bytes(pickle.dumps(classifier))
    return {"decisions": found | {"sklearn": classifier.predict_proba(queries).tolist()}}


def orders(n_rows, seed):
    """Two texts, a code, a category of many values, and a date with the day first."""
    rng, rows = np.random.default_rng(seed), []
    for text, topic in tiny.texts("cards", "taxes", n_rows=n_rows, seed=seed):
        kind, hour = rng.choice(["CBL", "LMP"]), int(rng.choice([3, 15]))
        cells = {"subject": text, "body": " ".join(rng.choice(tiny.VOCABULARY[4:], 3))}
        cells |= {"sku": f"{kind}-{rng.integers(9999)}", "shop": f"s{rng.integers(50)}"}
        cells |= {"created": f"{rng.integers(1, 29)}/03/2025 {hour}:00"}
        rows.append(cells | {"label": f"{topic} {kind} {hour}"})
    return rows


def _views():
    with Model.edit("views.memhead", encoder=ENCODERS["text"]) as model:
        model.learn(orders(40, 0))
    with Model.edit("described.memhead", encoder=ENCODERS["text"]) as described:
        described.describe({"cards": "lost card", "taxes": "income form"})
    return {"views": answers(model, orders(6, 1)), "described": answers(described, TEXTS)}


def dated(n_rows, first):
    """The two labels swap at row 150."""
    places = np.arange(first, first + n_rows)
    sizes = (np.random.default_rng(first).normal(size=n_rows) / 4 + places % 2).round(2)
    days = (np.datetime64("2024-01-01") + places).astype(str)
    labels = np.where((places % 2 == 0) == (places < 150), "a", "b")
    rows = zip(days.tolist(), sizes.tolist(), labels.tolist(), strict=True)
    return [dict(zip(("day", "size", "label"), row, strict=True)) for row in rows]


def _following():
    with Model.edit("following.memhead") as model:
        model.learn(dated(60, 0))
        model.learn(dated(60, 60))
        model.calibrate(precision=0.8)
    for n_rows, first, corrects in ((2, 200, True), (100, 120, False)):
        with Model.edit("following.memhead") as model:
            model.learn(dated(n_rows, first), correct=corrects)
    return {"following": {"report": model.report(), "answers": answers(model, dated(6, 300))}}


def _layers():
    layers, slow = network(), learner()
    layers(pictures())  # In training mode this moves the keys.
    layers[2].add_outputs(1)
    torch.save(layers.state_dict(), "state-dict.pt")
    torch.save(layers.eval(), "network.pt")
    slow.fit([task(0), task(1)], checkpoint="checkpoint.safetensors")
    return {"network": layers(pictures()).tolist(), "learner": slow(task(1).tensors[0]).tolist()}


def main(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    tiny.text_encoder(Path(ENCODERS["text"]))
    tiny.image_encoder(ENCODERS["photo"])
    _write_data()
    found = {f"{k}-{head}": _model_with_a_log(k, head) for k in ENCODERS for head in HEADS}
    Model(encoder=ENCODERS["text"]).embed_to("embedded.npz", data("text", "queries"))
    found |= {"default-encoder": _default_encoder()} | _classifiers() | _layers() | _decisions()
    found |= _views() | _following()
    Path("answers.json").write_text(json.dumps(found, separators=(",", ":")) + "\n")
    shutil.rmtree(data("photo", "held-out"))
    for spare in (*Path().glob("*.lock"), *Path().glob("*-held-out.csv")):
        spare.unlink()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
