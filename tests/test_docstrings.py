"""`help()` is enough to use every public name."""

import dataclasses
import doctest
import inspect
import re
import sys

import pytest

import memhead
from memhead import nn, river
from memhead.data.schema import Reading
from memhead.encoders import OPTIONS
from memhead.heads.growing import GrowingSettings
from memhead.heads.memory import MemorySettings
from memhead.nn._settings import LayerSettings
from memhead.nn._training import LearnerSettings

HOOKS = re.compile(r"_.*|set_\w+_request|extra_repr")
"""Private members, and those that are there for scikit-learn and PyTorch to call."""


def fields(*kinds):
    return {it.name for kind in kinds for it in dataclasses.fields(kind) if it.name[0] != "_"}


PASSED_ON = {
    "Model": fields(GrowingSettings, MemorySettings) | {*OPTIONS, "priors", "letters"},
    "Model.learn": fields(Reading) - {"opens_files", "joins_texts"},
    "MemoryConv2d": fields(LayerSettings),
    "MemoryLinear": fields(LayerSettings),
    "SlowLearner": fields(LearnerSettings),
}
"""The keywords that no signature shows, by the docstring that lists them."""


def public():
    """Each name, with the function, class or property whose docstring `help()` shows."""
    for module in (memhead, nn, river):
        for name in module.__all__:
            value, name = getattr(module, name), "river." * (module is river) + name
            yield name, value
            own = [it for it in getattr(value, "__mro__", ()) if "memhead" in it.__module__]
            for member in sorted({it for kind in own for it in vars(kind)}):
                found = inspect.getattr_static(value, member)
                found = getattr(found, "__func__", found)
                is_code = inspect.isfunction(found) or isinstance(found, property)
                if is_code and not HOOKS.fullmatch(member):
                    yield f"{name}.{member}", found


def sections(value):
    _, *parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    heads = re.findall(r"(?m)^(\S.*?)(?: : .*)?$", section)
    return {name.lstrip("*") for head in heads for name in head.split(", ")}


PUBLIC = dict(public())


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete(name):
    found = sections(value := PUBLIC[name])
    assert ">>> " in found.get("Examples", "")
    call = value.__init__ if inspect.isclass(value) else value
    if dataclasses.is_dataclass(value):  # Programs read these, and never make one.
        assert entries(found["Attributes"]) == fields(value)
    elif inspect.isfunction(call):
        signature, listed = inspect.signature(call), found.get("Parameters", "")
        assert entries(listed) == signature.parameters.keys() - {"self", "cls"}
        assert PASSED_ON.get(name, set()) <= set(re.findall(r"`(\w+)`", listed))
        assert (signature.return_annotation != "None") == bool({"Returns", "Yields"} & found.keys())


def test_doctest_finds_every_example():
    """It passes over a class whose `__module__` was set for pickle, unless `__test__` has it."""
    modules = [it for name, it in sys.modules.copy().items() if name.startswith("memhead.")]
    finder = doctest.DocTestFinder()
    found = {it.docstring for module in modules for it in finder.find(module)}
    assert [name for name, value in PUBLIC.items() if value.__doc__ not in found] == []
