"""Small data and small heads for the growing head's tests."""

import json

import numpy as np

from memhead.heads.growing import GrowingHead, GrowingSettings

SMALL = GrowingSettings(max_units=12)
"""So few units that a few dozen rows make them merge."""


def blobs(rows, width=6, classes=3, seed=0, apart=3.0):
    """Return rows around centres that depend on the shape alone, so seeds give held-out rows."""
    centres = apart * np.random.default_rng(99).standard_normal((classes, width))
    rng = np.random.default_rng(seed)
    labels = rng.permutation(rows) % classes
    return centres[labels] + rng.standard_normal((rows, width)), labels


def taught(vectors, labels, settings=None, threads=None, align=False):
    head = GrowingHead(settings, threads)
    head.learn(vectors, labels)
    if align:
        head.align()
    return head


def guesses(head, vectors):
    return np.array(head.labels)[head.predict(vectors).probabilities.argmax(axis=1)]


def by_label(head, vectors):
    """The probabilities, with the labels in sorted order."""
    return head.predict(vectors).probabilities[:, np.argsort(head.labels)]


def reloaded(head):
    """Pass the head through bytes and JSON, as a file does. Its arrays come back read-only."""
    arrays, meta = head.to_state()
    arrays = {k: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape) for k, a in arrays.items()}
    return GrowingHead.from_state(arrays, json.loads(json.dumps(meta)))


def bits(head):
    arrays, meta = head.to_state()
    return {name: (a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()}, json.dumps(meta)
