"""Opening an ONNX graph."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from memhead.encoders.hub import Place
from memhead.encoders.onnx_parts import added_output, parts_of
from memhead.errors import MemheadError


def usable_cores() -> int:
    """The cores that this process may use. Job runners such as Ray set OMP_NUM_THREADS."""
    if (allowed := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(allowed):
        return int(allowed)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(place: Place, graph: Path, threads: int, inner_output: str | None = None) -> Any:
    """Return an onnxruntime session on the CPU."""
    try:
        if place.tuning:
            return _session(place, graph, threads, parts_of(graph), inner_output)
        try:
            return _session(place, graph, threads, [], inner_output)
        except Exception:
            # onnxruntime follows no link to weights in another folder, as the Hub's cache has.
            parts = parts_of(graph)
            if not any((graph.parent / part).is_symlink() for part in parts):
                raise
            return _session(place, graph, threads, parts, inner_output)
    except MemheadError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise MemheadError(
            f"{graph} is not an ONNX model that onnxruntime can run ({error}). Fetch it again."
        ) from error


def session_in_memory(graph: bytes, threads: int) -> Any:
    """Return an onnxruntime session on the CPU, for a graph that memhead has built."""
    return _runtime().InferenceSession(graph, _options(threads), providers=["CPUExecutionProvider"])


def session_beside(place: Place, graph: bytes, weights: Path, threads: int) -> Any:
    """The same for one whose constants lie in a file. Only those that it names are read."""
    return _with_weights(place, graph, weights.parent, [weights.name], threads)


def _runtime() -> Any:
    # Unless told before it starts, onnxruntime sends reports of its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def _options(threads: int) -> Any:
    options = _runtime().SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Errors arrive as exceptions too.
    # Threads that spin after a run would take the cores from the head, which runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _session(
    place: Place, graph: Path, threads: int, parts: list[str], inner_output: str | None
) -> Any:
    source: Path | bytes = graph
    if inner_output or place.tuning:
        source = b"".join([place.content(graph).data, added_output(inner_output)])
    return _with_weights(place, source, graph.parent, parts, threads)


def _with_weights(
    place: Place, source: Path | bytes, folder: Path, parts: list[str], threads: int
) -> Any:
    """`parts` are files of weights to hand over in memory."""
    options = _options(threads)
    weights = [place.content(folder / part) for part in parts]
    if weights:
        sizes = [len(content) for content in weights]
        options.add_external_initializers_from_files_in_memory(parts, weights, sizes)
    session = _runtime().InferenceSession(source, options, providers=["CPUExecutionProvider"])
    session.mapped_weights = weights  # A change of providers reads them again.
    return session


def has_cuda() -> bool:
    return "CUDAExecutionProvider" in _runtime().get_available_providers()


def move_to_gpu(session: Any) -> None:
    """Run a session on CUDA from now on."""
    if not has_cuda():
        raise MemheadError("This onnxruntime has no CUDA. Install onnxruntime-gpu in its place.")
    session.set_providers(["CUDAExecutionProvider", "CPUExecutionProvider"])
