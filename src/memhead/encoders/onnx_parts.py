"""An ONNX graph's outputs and its files of weights.

Importing onnx takes about a second. So it is imported late, and what a stored model needs of it at
each start is kept in the cache.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

from memhead.encoders.graph_cache import cached
from memhead.errors import MemheadError

if TYPE_CHECKING:
    import onnx


def parts_of(graph: Path) -> list[str]:
    """Return the files that a graph names, from its own folder. A damaged graph names none."""
    content = graph.read_bytes()
    key = f"parts-{hashlib.sha256(content).hexdigest()}"
    parts: list[str] = json.loads(cached(key, lambda: json.dumps(_locations(content)).encode()))
    for part in parts:
        path = PureWindowsPath(part)  # It knows both separators, and drives.
        if path.anchor or ".." in path.parts:
            raise MemheadError(
                f"{graph} keeps weights in {part}, outside its own folder, which ONNX forbids. "
                "Save it again with its weights beside it."
            )
    return parts


def outputs_of(graph: Path) -> list[str]:
    """Return the names of a graph's outputs. A damaged graph has none."""
    return [output.name for output in _parsed(graph.read_bytes()).graph.output]


def added_output(name: str | None) -> bytes:
    """Appended to a graph, this makes it give an inner value too. Protocol Buffers join the two."""
    if not name:
        return b""

    def added() -> bytes:
        import onnx

        model = onnx.ModelProto()
        model.graph.output.add(name=name)
        return bytes(model.SerializeToString())

    return cached(f"output-{hashlib.sha256(name.encode()).hexdigest()}", added)


def external_tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """The tensors whose values lie in other files, also those in nodes, subgraphs and functions."""
    if message.DESCRIPTOR.name != "TensorProto":
        for field, value in message.ListFields():
            if field.message_type:
                for inner in [value] if hasattr(value, "ListFields") else value:
                    yield from external_tensors(inner)
    elif message.data_location == message.EXTERNAL:
        yield message


def _locations(content: bytes) -> list[str]:
    entries = (it for tensor in external_tensors(_parsed(content)) for it in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def _parsed(content: bytes) -> onnx.ModelProto:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load_model_from_string(content)
    except DecodeError:
        return onnx.ModelProto()
