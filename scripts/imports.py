#!/usr/bin/env python3
"""Fails if files under src/ import each other in a cycle, or a folder imports one from a later layer.

A name that a module only re-exports counts as coming from the file that defines it. Test modules
are left out. The layers are the order of the modules in src/lib.rs.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "src"

Name = tuple[str, ...]

COMMENTS_AND_LITERALS = re.compile(r'''//[^\n]*|r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])\'''', re.DOTALL)
USE = re.compile(r"(\bpub(?:\([^)]*\))? )?\buse ([^;]+);")
ITEM = re.compile(r"\b(?:struct|enum|trait|type|fn|const|static|mod) (\w+)|^ {4}([A-Z]\w+)\(", re.MULTILINE)
PATH = re.compile(r"(?<![\w:])\$?\w+(?:::\w+)+")


@dataclass
class Module:
    file: Path
    defined: set[str]
    imported: dict[str, Name] = field(default_factory=dict)
    globs: list[Name] = field(default_factory=list)
    used: list[Name] = field(default_factory=list)


def expand(tree: str) -> Iterator[tuple[Name, str]]:
    """Each path in a `use` tree, with the name that it is known by."""
    stack: list[Name] = [()]
    path: Name = ()
    alias = ""
    for token in [*re.findall(r"as \w+|\w+|[*{},]", tree), ","]:
        if token == "{":
            stack.append(stack[-1] + path)
            path = ()
        elif token in (",", "}"):
            if path:
                whole = stack[-1] + (() if path == ("self",) else path)
                yield whole, alias or whole[-1]
            path, alias = (), ""
            if token == "}":
                stack.pop()
        elif token.startswith("as "):
            alias = token[3:]
        else:
            path += (token,)


def read(file: Path) -> Module:
    code = COMMENTS_AND_LITERALS.sub('""', file.read_text())
    code = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", code)[0]
    body = USE.sub("", code)
    module = Module(file, {name or variant for name, variant in ITEM.findall(body)})
    words = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", "", body)))
    for public, tree in USE.findall(code):
        for path, name in expand(tree):
            if name == "*":
                module.globs.append(path[:-1])
            else:
                module.imported[name] = path
                module.used += [path] if not public or name in words else []
    module.used += [tuple(path.lstrip("$").split("::")) for path in PATH.findall(body)]
    module.used += [(word,) for word in words if module.globs and word[0].isupper()]
    return module


class Crate:
    def __init__(self) -> None:
        files = [file for file in SOURCE.rglob("*.rs") if "tests" not in file.with_suffix("").parts[len(SOURCE.parts):]]
        self.modules = {self._name(file): read(file) for file in files if file.name != "main.rs"}

    @staticmethod
    def _name(file: Path) -> Name:
        parts = file.relative_to(SOURCE).with_suffix("").parts
        return parts[:-1] if parts[-1] in ("mod", "lib") else parts

    def resolve(self, at: Name, path: Name, seen: frozenset[tuple[Name, str]] = frozenset()) -> Name | None:
        """The module that `path` names from within `at`, or that defines what it names."""
        if not path:
            return at
        first, rest = path[0], path[1:]
        if first in ("crate", "super", "self"):
            return self.resolve({"crate": (), "super": at[:-1], "self": at}[first], rest, seen)
        if (at, first) in seen:
            return None
        module, seen = self.modules[at], seen | {(at, first)}
        if (*at, first) in self.modules and (rest or first not in module.imported):
            return self.resolve((*at, first), rest, seen)
        if first in module.imported:
            return self.resolve(at, module.imported[first] + rest, seen)
        if first in module.defined:
            return at
        found = (self.resolve(at, glob + path, seen) for glob in module.globs)
        return next((it for it in found if it is not None), None)

    def graph(self) -> dict[Name, set[Name]]:
        def imports(name: Name) -> set[Name]:
            found = (self.resolve(name, path) for path in self.modules[name].used)
            return {it for it in found if it and it != name}

        return {name: imports(name) for name in self.modules if name}


def faults(graph: dict[Name, set[Name]]) -> Iterator[str]:
    layers = re.findall(r"\bmod (\w+);", (SOURCE / "lib.rs").read_text())
    for name, imports in sorted(graph.items()):
        for later in sorted(it for it in imports if layers.index(it[0]) > layers.index(name[0])):
            yield f"{'/'.join(name)} imports {'/'.join(later)}, which is in a later layer"
    while True:
        try:
            graphlib.TopologicalSorter({name: sorted(graph[name]) for name in sorted(graph)}).prepare()
            return
        except graphlib.CycleError as error:
            cycle: list[Name] = error.args[1][::-1]
            yield "cycle: " + " -> ".join("/".join(name) for name in cycle)
            graph[cycle[0]].remove(cycle[1])


if __name__ == "__main__":
    sys.exit("\n".join(faults(Crate().graph())) or None)
