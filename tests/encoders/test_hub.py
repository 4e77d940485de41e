"""Encoders from the Hub, and ONNX graphs whose weights lie in other files."""

import dataclasses
import os
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from PIL import Image

from examples.run_exported import classify
from memhead import MemheadError, Model
from memhead.encoders import Encoder, hub
from memhead.encoders.onnx_parts import added_output, outputs_of, parts_of
from tests import tiny

PICTURE = Image.new("RGB", (16, 16), (200, 40, 90))
PARTS = ("model.onnx_data", "model.onnx_data_1", "more/a[1].bin")
WEIGHTS = np.random.default_rng(0).normal(size=(3, 3, 3)).astype(np.float32)


def parted_encoder(folder, parts=PARTS):
    """The mean colour times three matrices, the last of which is a node's constant."""
    tensors = [numpy_helper.from_array(matrix, f"w{i}") for i, matrix in enumerate(WEIGHTS)]
    for tensor, part in zip(tensors, parts, strict=True):
        (folder / part).parent.mkdir(parents=True, exist_ok=True)
        (folder / part).write_bytes(bytes(8) + tensor.raw_data + bytes(4))
        set_external_data(tensor, part, offset=8, length=len(tensor.raw_data))
        tensor.ClearField("raw_data")
    nodes = [
        helper.make_node("Constant", [], ["w2"], value=tensors[2]),
        helper.make_node("ReduceMean", ["x"], ["h0"], axes=[2, 3], keepdims=0),
        *(helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"]) for i in range(3)),
    ]
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 16, 16])
    found = helper.make_tensor_value_info("h3", TensorProto.FLOAT, ["n", 3])
    graph = helper.make_graph(nodes, "parted", [given], [found], tensors[:2])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder


def assert_right(encoder):
    colour = (np.array([200, 40, 90]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = np.linalg.multi_dot([colour, *WEIGHTS])
    found = encoder.encode([PICTURE]).vectors[0]
    assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)


def without_later_parts(identity):
    files = {file: digest for file, digest in identity.files.items() if file.endswith(("x", "a"))}
    assert len(files) == 2
    return dataclasses.replace(identity, files=files)


@pytest.mark.parametrize("part", PARTS)
def test_a_change_in_any_part_is_refused(part, tmp_path):
    identity = Encoder.create("image", parted_encoder(tmp_path), {}).identity
    assert set(identity.files) == {"model.onnx", *PARTS}
    assert_right(Encoder(dataclasses.replace(identity, files=dict(sorted(identity.files.items())))))
    assert_right(Encoder(without_later_parts(identity)))
    (tmp_path / part).write_bytes(b"!" + (tmp_path / part).read_bytes()[1:])
    with pytest.raises(MemheadError, match="has changed since") as raised:
        Encoder(identity).load()
    assert part in str(raised.value)


def test_a_later_start_does_not_import_onnx(tmp_path, graph_cache):
    graph = parted_encoder(tmp_path) / "model.onnx"
    assert parts_of(graph) == list(PARTS)
    (tmp_path / "more.onnx").write_bytes(graph.read_bytes() + added_output("h1"))
    assert outputs_of(tmp_path / "more.onnx") == ["h3", "h1"]
    script = (
        "import sys, pathlib; sys.modules['onnx'] = None; import memhead.cli, memhead.model;"
        "from memhead.encoders.onnx_parts import added_output, parts_of;"
        "graph = pathlib.Path(sys.argv[1]); print(added_output('h1').hex(), *parts_of(graph))"
    )
    settings = os.environ | {"HF_ASSETS_CACHE": str(graph_cache.parent)}
    found = subprocess.check_output([sys.executable, "-c", script, graph], env=settings, text=True)
    assert found.split() == [added_output("h1").hex(), *PARTS]


def test_a_damaged_graph_has_no_parts_and_no_outputs(tmp_path):
    graph = parted_encoder(tmp_path) / "model.onnx"
    assert parts_of(graph)
    graph.write_bytes(graph.read_bytes()[:50])
    assert parts_of(graph) == outputs_of(graph) == []


def test_the_parts_of_subgraphs_and_functions_are_found_as_onnx_writes_them(tmp_path):
    def constant(name):
        return helper.make_node(
            "Constant", [], [name], value=numpy_helper.from_array(WEIGHTS, name)
        )

    branch = helper.make_graph([constant("a")], "", [], [], [numpy_helper.from_array(WEIGHTS, "b")])
    graph = helper.make_graph([helper.make_node("If", [], [], then_branch=branch)], "", [], [])
    function = helper.make_function("mine", "f", [], [], [constant("c")], [])
    onnx.save(
        helper.make_model(graph, functions=[function]),
        tmp_path / "model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=False,
        size_threshold=0,
        convert_attribute=True,
    )
    assert parts_of(tmp_path / "model.onnx") == ["a", "b", "c"]


def test_a_part_that_is_missing_or_outside_is_named(tmp_path):
    (parted_encoder(tmp_path / "a") / PARTS[1]).unlink()
    with pytest.raises(MemheadError, match=r"model\.onnx_data_1, which is missing"):
        Encoder.create("image", tmp_path / "a", {})
    with pytest.raises(MemheadError, match=r"\.\./w, outside its own folder"):
        Encoder.create("image", parted_encoder(tmp_path / "b", ("u", "v", "../w")), {})


@pytest.mark.parametrize("blobs", ["together", "apart", "only the weights"])
def test_linked_parts_are_loaded_and_exported(blobs, memhead):
    folder = parted_encoder(Path("snapshot"))
    for number, file in enumerate(PARTS if blobs == "only the weights" else ("model.onnx", *PARTS)):
        blob = Path("blobs", str(number) * (blobs == "apart"), f"hash{number}").absolute()
        blob.parent.mkdir(parents=True, exist_ok=True)
        (folder / file).rename(blob)
        (folder / file).symlink_to(blob)
    assert_right(Encoder.create("image", folder, {}))
    for colour in tiny.COLOURS:
        tiny.write_photos(Path("photos", colour), colour)
    memhead("learn", "m", "photos", "--encoder", folder)
    memhead("export", "m", "m.onnx")
    paths = [f"photos/{colour}/0.png" for colour in tiny.COLOURS]
    expected = Model.load("m").predict(paths)
    shutil.rmtree("blobs")
    labels, confidence, *_ = classify("m.onnx", paths)
    assert labels.tolist() == expected.labels == list(tiny.COLOURS)
    assert_allclose(confidence, expected.confidence, atol=1e-4)


COMMIT = "c" * 40


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """A folder that stands for every repository on the Hub, with an empty cache."""
    remote, cache = tmp_path / "remote", tmp_path / "cache" / COMMIT

    def download(name, file, revision):
        (cache / file).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(remote / file, cache / file)

    def snapshot(name, revision, allow_patterns):
        for path in filter(Path.is_file, remote.rglob("*")):
            file = path.relative_to(remote).as_posix()
            if any(fnmatch(file, pattern) for pattern in allow_patterns):
                download(name, file, revision)
        return cache

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    return remote


@pytest.mark.parametrize("revision", ["", "@main", "@v1", f"@{COMMIT}"])
def test_a_default_encoder_is_fetched_under_any_name_of_its_commit(
    revision, repository, monkeypatch
):
    tiny.text_encoder(repository)
    monkeypatch.setitem(hub._PINNED, "a/default", (COMMIT, ("tokenizer.json", "model.onnx")))
    identity = Encoder.create("text", f"a/default{revision}", {}).identity
    assert (identity.name, identity.revision) == ("a/default", COMMIT)
    assert set(identity.files) == {"tokenizer.json", "model.onnx"}


def test_every_part_is_fetched_also_for_a_model_that_lists_fewer(repository, tmp_path):
    parted_encoder(repository / "onnx")
    identity = Encoder.create("image", "a/parted", {}).identity
    assert set(identity.files) == {f"onnx/{file}" for file in ("model.onnx", *PARTS)}
    shutil.rmtree(tmp_path / "cache")
    assert_right(Encoder(without_later_parts(identity)))


def test_files_in_the_cache_are_found_without_asking_the_hub(tmp_path, monkeypatch):
    folder = parted_encoder(tmp_path / "models--a--parted" / "snapshots" / COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    assert hub.find_known("a/parted", COMMIT, [*PARTS, "model.onnx"]).folder == folder


def test_main_of_the_default_encoder_is_fetched_into_an_empty_cache_and_then_works_offline(
    tmp_path,
):
    script = (
        "import sys; from memhead.encoders import Encoder\n"
        "for name in sys.argv[1:]: print(Encoder.create('text', name, {}).identity.fingerprint)"
    )

    def run(*names, **more):
        settings = os.environ | {"HF_HUB_CACHE": str(tmp_path), **more}
        command = [sys.executable, "-c", script, *names]
        return subprocess.run(command, env=settings, capture_output=True, text=True)

    first = run(f"{hub.DEFAULT_TEXT}@main")
    if "could not be fetched" in first.stderr:
        pytest.skip("needs the default encoder from huggingface.co")
    assert first.returncode == 0, first.stderr
    assert run(f"{hub.DEFAULT_TEXT}@main", HF_HUB_OFFLINE="1").stdout == first.stdout
