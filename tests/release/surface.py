"""All that a program can rely on: commands, flags, routes and signatures.

`python -m tests.release.surface` records in surface.json those that the manual shows. Run it only
at a release.
"""

import dataclasses
import functools
import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import typer

RECORD = Path(__file__).with_name("surface.json")
_REQUIRED = "(required)"
_ROOT = Path(__file__).parents[2]
_RESULTS = ("memhead.Lesson", "memhead.Predictions")
"""Programs read these, and never make one."""


def commands(command=None, words="memhead"):
    """Each command's arguments in order, and its flags with their defaults."""
    command = command or typer.main.get_command(importlib.import_module("memhead.cli").app)
    found = {"positional": [], "named": {}}
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            found["positional"].append(parameter.metavar + "..." * (parameter.nargs == -1))
            continue
        form = "switch" if parameter.is_flag else "repeated" if parameter.multiple else "value"
        default = _REQUIRED if parameter.required else f"{form}, {parameter.default}"
        found["named"] |= dict.fromkeys(parameter.opts, default)
    listed = {words: found}
    for name, below in getattr(command, "commands", {}).items():
        listed |= commands(below, f"{words} {name}")
    return listed


def routes():
    """Each route's inputs and outputs, from a running server's own description."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "memhead", "serve", f"{folder}/m", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                address = next(line for line in server.stderr if "http" in line).split()[-1]
                api = httpx.get(f"{address}openapi.json", trust_env=False, timeout=60).json()
            finally:
                server.kill()

    def fields(schema):
        if "$ref" in schema:
            schema = api["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        found = {}
        for name, field in schema.get("properties", {}).items():
            found[name] = _REQUIRED if name in schema.get("required", ()) else "optional"
            found |= {f"{name}.{n}": v for n, v in fields(field.get("items", field)).items()}
        return found

    listed = {}
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            named = {
                f"?{it['name']}": _REQUIRED if it["required"] else "optional"
                for it in route.get("parameters", ())
            }
            for kind, body in route.get("requestBody", {}).get("content", {}).items():
                named |= {f"{kind} {name}": it for name, it in fields(body["schema"]).items()}
            (content,) = route["responses"]["200"]["content"].values()
            answer = content["schema"]
            listed[f"{method.upper()} {path}"] = {"named": named, "gives": sorted(fields(answer))}
    return listed


def signatures():
    """Each public function and class, with the members that memhead itself gives the class."""
    listed = {}
    for module in map(importlib.import_module, ("memhead", "memhead.nn", "memhead.river")):
        for name in module.__all__:
            public, path = getattr(module, name), f"{module.__name__}.{name}"
            is_class = inspect.isclass(public)
            listed[path] = _call(public) if not is_class or "Error" not in name else {}
            own = [it for it in public.__mro__ if "memhead" in it.__module__] if is_class else []
            members = sorted({m for it in own for m in vars(it) if not m.startswith("_")})
            methods = [m for m in members if callable(getattr(public, m)) and "_request" not in m]
            listed |= {f"{path}.{m}": _call(getattr(public, m)) for m in methods}
            given = {m for m in members if isinstance(getattr(public, m), property)}
            if dataclasses.is_dataclass(public):
                given |= {it.name for it in dataclasses.fields(public) if it.name[0] != "_"}
            listed[path]["gives"] = sorted(given)
    return listed


def _call(function):
    found = {"positional": [], "named": {}}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            found["positional"].append("...")
        elif parameter.kind is parameter.VAR_KEYWORD:
            found["named"]["**"] = "optional"
        elif name != "self" and not name.startswith("_"):
            found["positional"] += [name] * (parameter.kind is not parameter.KEYWORD_ONLY)
            is_required = parameter.default is parameter.empty
            found["named"][name] = _REQUIRED if is_required else repr(parameter.default)
    return found


@functools.cache
def surface():
    return commands() | routes() | signatures()


def documented(listed):
    """Leave out the Python names that the manual does not show.

    For the commands and routes, it points to `--help` and `/openapi.json`, which show all of them.
    """
    pages = [_ROOT / "README.md", *_ROOT.glob("docs/**/*.md")]
    manual = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    shown = set(re.findall(r"\w+|\*\*", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", manual))))
    kept = {}
    for name, entry in listed.items():
        if not name.startswith("memhead."):
            kept[name] = entry
        elif name.rpartition(".")[2] in shown:
            kept[name] = own = {"gives": entry["gives"]} if name in _RESULTS else dict(entry)
            if "named" in own:
                wanted = shown.union(own["positional"])
                own["named"] = {it: value for it, value in own["named"].items() if it in wanted}
            if "gives" in own:
                own["gives"] = [it for it in own["gives"] if it in shown]
    return kept


def record(listed):
    lines = (f"{json.dumps(name)}: {json.dumps(it)}" for name, it in documented(listed).items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def breaks(released, now):
    """List what a program written for `released` could no longer do."""
    found = []
    for name, then in released.items():
        if name not in now:
            found.append(f"{name} is missing")
            continue
        order, named = then.get("positional", []), then.get("named", {})
        today = now[name].get("named", {})
        if now[name].get("positional", [])[: len(order)] != order:
            found.append(f"{name} takes its arguments in another order")
        for option, default in named.items():
            if option not in today:
                found.append(f"{name} lacks {option}")
            elif default not in (today[option], _REQUIRED):
                found.append(f"{name} has another default for {option}")
        added = today.keys() - named if "named" in then else ()
        found += [f"{name} now needs {it}" for it in added if today[it] == _REQUIRED]
        lost = set(then.get("gives", ())) - set(now[name].get("gives", ()))
        found += [f"{name} no longer gives {it}" for it in sorted(lost)]
    return found


if __name__ == "__main__":
    record(surface())
