"""Finding an encoder's files, in a folder or on the Hugging Face Hub."""

from __future__ import annotations

import contextlib
import glob
import hashlib
import itertools
import json
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.download_errors import explained
from memhead.encoders.onnx_parts import parts_of
from memhead.encoders.tuning import Tuning
from memhead.errors import MemheadError

DEFAULT_TEXT = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_TEXT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_IMAGE = "facebook/dinov2-small"
_DEFAULT_TEXT_SOURCE = (
    DEFAULT_TEXT,
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ("config.json", "model.safetensors"),
)
"""A graph, and where the weights lie that it was made from."""

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
# Weights in PyTorch's own format are pickles, and are never fetched.
_SAFETENSORS = ("model*.safetensors", "[0-9]*/model.safetensors")
_ADAPTER = "adapter_model.safetensors"
_TOKENIZER = (
    "tokenizer.json",
    "[0-9]*/tokenizer.json",
    "*tokens*.json",
    "*vocab.*",
    "merges.txt",
    "*.model",
)
_SETTINGS = ("*config*.json", "modules.json", "*.safetensors.index.json", *_TOKENIZER)
_NUMBERED_SETTINGS = tuple(f"[0-9]*/{it}" for it in _SETTINGS if it.startswith("*"))

# With their revisions and files known, the defaults need no question to the Hub once fetched.
_PINNED = {
    DEFAULT_TEXT: (
        "751bff37182d3f1213fa05d7196b954e230abad9",
        ("tokenizer.json", "onnx/model.onnx"),
    ),
    MULTILINGUAL_TEXT: (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        (
            "1_Pooling/config.json",
            "config.json",
            "config_sentence_transformers.json",
            "model.safetensors",
            "modules.json",
            "sentence_bert_config.json",
            "sentencepiece.bpe.model",
            "special_tokens_map.json",
            "tokenizer.json",
            "tokenizer_config.json",
        ),
    ),
    DEFAULT_IMAGE: (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        ("config.json", "preprocessor_config.json", "model.safetensors"),
    ),
}
WEIGHT_BYTES = {DEFAULT_TEXT: 90_387_606, MULTILINGUAL_TEXT: 470_641_600, DEFAULT_IMAGE: 88_249_960}

_being_fetched: list[str] = []


@dataclass(frozen=True)
class Place:
    """Where an encoder's files are. `revision` is None for the user's own folder or file."""

    name: str
    revision: str | None
    folder: Path
    tuning: Tuning | None = None

    def content(self, path: Path) -> NDArray[np.uint8]:
        """Map a file of weights, as they are after any tuning. Only changed pages are copied."""
        content = np.memmap(path, mode="c")
        if self.tuning:
            self.tuning.apply_to_file(path.relative_to(self.folder).as_posix(), content)
        return content

    def settings(self, file: str) -> Any:
        """Return a JSON file's content, or an empty dict if there is no such file."""
        path = self.folder / file
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise MemheadError(f"{path} is not valid JSON. Fetch the encoder again.") from error

    def onnx_files(self) -> list[str]:
        """Return the ONNX graph, fetched if need be, then the files of weights that it names."""
        if self.revision is None and Path(self.name).is_file():
            graphs: Iterable[str] = [Path(self.name).name]
        elif self._is_pinned:  # What else the cache happens to hold must not decide.
            graphs = [it for it in ONNX_FILES if it in _PINNED[self.name][1]]
        else:
            self._fetch(ONNX_FILES)
            graphs = ONNX_FILES
        for graph in graphs:
            if (self.folder / graph).is_file():
                return [graph] if self._is_pinned else [graph, *self.parts(graph)]
        return []

    def parts(self, graph: str) -> list[str]:
        """Return the files in which a graph keeps its weights, fetched if need be."""
        beside = posixpath.dirname(graph)
        files = [
            posixpath.normpath(posixpath.join(beside, it)) for it in parts_of(self.folder / graph)
        ]
        for file in files:
            if self.revision is not None:
                _download(self.name, self.revision, file)
            elif not (self.folder / file).is_file():
                raise MemheadError(
                    f"{self.folder / graph} keeps weights in {self.folder / file}, which is "
                    "missing. Put that file there."
                )
        return list(dict.fromkeys(files))

    def torch_files(self) -> list[str]:
        """Return the safetensors weights, fetched if need be, and the files of settings."""
        if self._is_pinned:
            return list(_PINNED[self.name][1])
        folders = sorted({folder for folder, _ in self.modules()}) or ["."]
        if outside := [it for it in folders if it.startswith("..") or Path(it).is_absolute()]:
            raise MemheadError(
                f"The encoder {self.name} keeps a module in {outside[0]}, outside its own folder. "
                "Load it with its own library, and save it again in one folder."
            )
        weights = {folder: self._weight_patterns(folder) for folder in folders}
        wanted = [*_SAFETENSORS, *_SETTINGS, *_NUMBERED_SETTINGS]
        for folder in folders:
            wanted += [*weights[folder], *_within(folder, [*_SETTINGS, _ADAPTER])]
        self._fetch(wanted)
        for folder in folders:
            if not self._present(weights[folder]):
                self._refuse_other_weights(folder)
        if not self._present([*_SAFETENSORS, *itertools.chain(*weights.values())]):
            raise self._lack_of_weights()
        return self._present(wanted)

    def modules(self) -> list[tuple[str, str]]:
        """Return the folder and the class of each module of sentence-transformers."""
        listed = self.settings("modules.json") or []
        found = [(posixpath.normpath(it["path"]), it["type"]) for it in listed]
        for folder, kind in found:  # The list grows, so a router's own routers are met too.
            if kind.endswith((".Router", ".Asym")):
                config = self.settings(f"{folder}/router_config.json")
                types = (config or self.settings(f"{folder}/config.json")).get("types", {})
                routes = ((posixpath.normpath(f"{folder}/{it}"), types[it]) for it in types)
                found += [route for route in routes if route not in found]
        return found

    def hashes(self, files: Iterable[str]) -> dict[str, str]:
        """Return the SHA-256 of each file."""
        digests = {}
        for file in files:
            with (self.folder / file).open("rb") as content:
                digests[file] = hashlib.file_digest(content, "sha256").hexdigest()
        return digests

    @property
    def _is_pinned(self) -> bool:
        return self.name in _PINNED and self.revision == _PINNED[self.name][0]

    def _weight_patterns(self, folder: str) -> list[str]:
        """A model's index of shards, or its config, may give its weights any name."""
        shards = self.settings(f"{folder}/model.safetensors.index.json").get("weight_map", {})
        named = {
            *shards.values(),
            self.settings(f"{folder}/config.json").get("transformers_weights"),
        }
        own = [glob.escape(it) for it in named if it and it.endswith(".safetensors")]
        return _within(folder, ["model*.safetensors", *own])

    def _refuse_other_weights(self, folder: str) -> None:
        """The libraries would fall back on these, and so use weights that are not hashed."""
        if pickles := self._present(_within(folder, ["pytorch_model*.bin"])):
            raise MemheadError(
                f"The encoder {self.name} keeps weights in {pickles[0]}, which is a pickle. "
                "Load it with its own library, and save it again as safetensors."
            )
        if self._present(_within(folder, ["adapter_config.json"])):
            raise MemheadError(
                f"The encoder {self.name} is an adapter for a model that lies elsewhere. "
                "Merge the two, and save the result in one folder."
            )

    def _lack_of_weights(self) -> MemheadError:
        listed = self._present(ONNX_FILES) if self.revision is None else _listed(self)
        if set(listed) & set(ONNX_FILES):
            return MemheadError(
                f"The encoder {self.name} has no model.safetensors, and its ONNX file is not "
                "enough: that needs a tokenizer.json, and no layer after a mean, cls or max "
                "pooling. Add the file that is missing, or choose another."
            )
        return MemheadError(
            f"The encoder {self.name} has no model.onnx and no model.safetensors. "
            "Choose another, or save its weights in one of those formats."
        )

    def _present(self, patterns: Iterable[str]) -> list[str]:
        paths = (path for pattern in patterns for path in self.folder.glob(pattern))
        return sorted({it.relative_to(self.folder).as_posix() for it in paths if it.is_file()})

    def _fetch(self, patterns: Iterable[str]) -> None:
        if self.revision is not None and not self._is_pinned:
            # The settings are here already, and keep the Hub from warning that nothing matches.
            _snapshot(self.name, self.revision, [*patterns, *_SETTINGS])


def find_new(choice: str) -> Place:
    """Find the encoder for a new model: a path, or a Hub name with an optional @revision."""
    if Path(choice).exists():
        return _local(choice)
    name, _, revision = choice.partition("@")
    pinned, files = _PINNED.get(name, (None, ()))
    if not pinned or revision not in ("", pinned):
        folder = _snapshot(name, revision or None, list(_SETTINGS))
        if folder.name != pinned:
            return Place(name, folder.name, folder)
    return find_known(name, pinned, files)


def for_pytorch(place: Place, name: str) -> Place | None:
    """Find the safetensors of the encoder `name`, which runs from an ONNX graph, if it has any."""
    if name == _DEFAULT_TEXT_SOURCE[0]:
        return find_known(*_DEFAULT_TEXT_SOURCE[1:])
    if place.revision is not None:
        _snapshot(place.name, place.revision, [*_SAFETENSORS, *_SETTINGS])
    has_weights = any(place.folder.glob(_SAFETENSORS[0]))
    return place if has_weights and place.settings("config.json") else None


def file_of(name: str, file: str) -> Path:
    """One file of an encoder. Of a default one, nothing else is fetched."""
    place = find_known(name, _PINNED[name][0], [file]) if name in _PINNED else find_new(name)
    return place.folder / file


def find_known(name: str, revision: str | None, files: Iterable[str]) -> Place:
    """Find the files of a saved model's encoder. Those already fetched need no network."""
    if revision is None:
        place = _local(name)
        for file in files:
            if not (place.folder / file).is_file():
                raise MemheadError(
                    f"The model's encoder is not at {name}: {place.folder / file} is missing. "
                    "Put it back, or give its new place with `encoder`."
                )
        return place
    folders = {file: _download(name, revision, file) for file in files}
    place = Place(name, revision, next(iter(folders.values())))
    for graph in ONNX_FILES:
        if f"{graph}_data" in folders:  # An older model's identity lists only this first part.
            place.parts(graph)
    return place


def find_bundled(name: str, folder: Path, files: Iterable[str]) -> Place:
    """Find the copy of an encoder in a bundle. With no revision, the Hub is never asked."""
    for file in files:
        if not (folder / file).is_file():
            raise MemheadError(
                f"The bundle lacks {folder / file}, a file of its encoder. Copy the whole bundle "
                "again, or make a new one."
            )
    return Place(name, None, folder)


def downloads() -> list[dict[str, Any]]:
    """The encoders that this process is fetching, with their bytes so far and, if known, in all."""
    found = []
    for name in sorted({*_being_fetched}):
        from huggingface_hub.constants import HF_HUB_CACHE

        blobs, sizes = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "blobs"), {0.0: 0}
        with contextlib.suppress(OSError):  # A file is renamed once it is whole.
            sizes |= {it.st_mtime: it.st_size for it in map(Path.stat, blobs.glob("*.incomplete"))}
        found.append({"name": name, "bytes": sizes[max(sizes)], "total": WEIGHT_BYTES.get(name)})
    return found


def _within(folder: str, patterns: Iterable[str]) -> list[str]:
    return [posixpath.normpath(f"{glob.escape(folder)}/{pattern}") for pattern in patterns]


def _local(name: str) -> Place:
    path = Path(name).absolute()
    return Place(str(path), None, path.parent if path.is_file() else path)


def _download(name: str, commit: str, file: str) -> Path:
    """Return the commit's folder. The Hub is not asked about a file that is in the cache."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _fetching(name):
        # hf_hub_download may use the network even for a file that it has.
        path = try_to_load_from_cache(name, file, revision=commit)
        if not isinstance(path, str):
            path = hf_hub_download(name, file, revision=commit)
    return Path(path).parents[file.count("/")]


def _snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with _fetching(name):
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))


def _listed(place: Place) -> list[str]:
    """Ask for a model's files. Where the Hub fails, `snapshot_download` may have said nothing."""
    from huggingface_hub import model_info

    with _fetching(place.name):
        return [
            it.rfilename for it in model_info(place.name, revision=place.revision).siblings or ()
        ]


@contextlib.contextmanager
def _fetching(name: str) -> Iterator[None]:
    _being_fetched.append(name)
    try:
        yield
    except Exception as error:  # The errors of the Hub's HTTP library share no narrower base.
        raise explained(f"The encoder {name}", error) from error
    finally:
        _being_fetched.remove(name)
