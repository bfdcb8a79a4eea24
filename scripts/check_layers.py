#!/usr/bin/python3
"""scripts/check_layers.py FOLDER: checks the sources below user/ against docs/architecture.md."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# A layer may include only those before it.
LAYERS = [
    "plugins",
    "base",
    "sandbox",
    "format",
    "preload",
    "journal",
    "symbols",
    "perf",
    "record",
    "convert",
    "trace",
    "report",
    "features",
    "tools",
    "cli",
]
# Conversion must work from the output folder alone, and all that follows it from OTF2 alone.
FORBIDDEN = {
    "convert": {"record"},
    "trace": {"record", "convert", "journal"},
    "report": {"record", "convert", "journal"},
}
# The preload library runs inside other people's programs, and shares only formats with the recorder.
ISOLATED = {"preload": {"preload", "format"}}


class Include(NamedTuple):
    file: Path
    line: int
    header: Path

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: includes {self.header}"


def read_includes(root: Path) -> Iterator[Include]:
    for path in sorted(root.rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            found = re.match(r'\s*#\s*include\s*["<](.+/.+)[">]', line)
            if found and ((root / found[1]).exists() or found[1].startswith(".")):
                yield Include(path.relative_to(root), number, Path(found[1]))


def may_include(layer: str, other: str) -> bool:
    if layer in ISOLATED or other in ISOLATED:
        return other in ISOLATED.get(layer, ())
    return LAYERS.index(other) <= LAYERS.index(layer) and other not in FORBIDDEN.get(layer, ())


def wrong_directions(includes: list[Include]) -> Iterator[str]:
    for include in includes:
        layer, other = include.file.parts[0], include.header.parts[0]
        if unknown := {layer, other} - set(LAYERS):
            yield f"{include}, but {unknown.pop()}/ is no layer"
        elif not may_include(layer, other):
            yield f"{include}, but {layer}/ must not know {other}/"


def cycles(includes: list[Include]) -> Iterator[str]:
    edges = {(each.file.parent, each.header.parent): each for each in includes}
    sorter = graphlib.TopologicalSorter[Path]()
    for folder, other in edges:
        if folder != other:
            sorter.add(folder, other)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        folders = error.args[1]
        steps = (f"\n  {edges[edge]}" for edge in zip(folders[1:], folders, strict=False))
        yield "these folders include each other:" + "".join(steps)


def undeclared_features(root: Path, includes: list[Include]) -> Iterator[str]:
    for include in includes:
        if include.file.parts[0] == include.header.parts[0] == "features":
            feature, other = include.file.parts[1], include.header.parts[1]
            declaration = root / "features" / feature / "feature.c"
            text = declaration.read_text() if declaration.exists() else ""
            builds_on = re.search(r"Builds on: ([^.]*)\.", text)
            if other not in [feature, *re.findall(r"\w+", builds_on[1] if builds_on else "")]:
                yield f"{include}, but features/{feature}/feature.c lacks 'Builds on: {other}.'"


def namesake_structs(root: Path) -> Iterator[str]:
    homes: dict[str, set[str]] = {}
    for path in sorted(root.rglob("*.[ch]")):
        # Each architecture defines its own, and only one is built.
        home = re.sub("x86|arm64", "*", str(path.relative_to(root)))
        for name in re.findall(r"\bstruct (\w+) \{", path.read_text()):
            homes.setdefault(name, set()).add(home)
    for name, files in sorted(homes.items()):
        if len(files) > 1:
            yield f"struct {name} is defined in {' and in '.join(sorted(files))}"


def main() -> int:
    root = Path(sys.argv[1])
    includes = list(read_includes(root))
    faults = [*wrong_directions(includes), *undeclared_features(root, includes)] or [*cycles(includes)]
    faults += namesake_structs(root)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
