"""The layout of the source: layers import one way, and no modules import each other in a circle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# From the bottom up. A directory imports only itself and those on earlier lines.
LAYERS = [
    ["compute"],
    ["line"],
    ["inference"],
    ["explore"],
    ["kmeans", "hierarchy", "valley"],
    ["hpd"],
]
KMEANS_LAYERS = [["fit"], ["centre"], ["cache"], ["event"]]


def rust_imports():
    """The modules that each module of the core names, apart from its own parents."""
    source, texts = ROOT / "rust/core/src", {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        code = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]")[0])
        texts[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = code
    graph = {module: set() for module in texts}
    for module, text in texts.items():
        for path, group in re.findall(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*))?", text):
            for last in re.findall(r"\w+", group) or [""]:
                names = (*path.split("::"), last)
                ups = names.count("super")
                named = (*module[:-ups], *names[ups:]) if ups else names[1:]
                while named not in texts:
                    named = named[:-1]
                if named != module[: len(named)]:
                    graph[module].add(named)
    return graph


def python_imports():
    """The modules that each module of the package imports when it is loaded."""
    source, graph = ROOT / "python/postclust", {}
    for file in source.rglob("*.py"):
        parts = file.relative_to(source).with_suffix("").parts
        needs = graph.setdefault(parts[:-1] if parts[-1] == "__init__" else parts, set())
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.level:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                needs.update((*parts[: -node.level], *name.split(".")) for name in names)
    return graph


@pytest.mark.parametrize("imports", [rust_imports, python_imports])
def test_no_modules_import_each_other_in_a_circle(imports):
    graph = imports()
    assert sum(map(len, graph.values())) > len(graph)
    TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(("parent", "layers"), [((), LAYERS), (("kmeans",), KMEANS_LAYERS)])
def test_layers_import_one_way(parent, layers):
    heights = {(*parent, name): height for height, names in enumerate(layers) for name in names}
    for module, needs in rust_imports().items():
        for needed in needs:
            user, used = module[: len(parent) + 1], needed[: len(parent) + 1]
            if user != used and user in heights and used in heights:
                assert heights[user] > heights[used], (module, needed)


def test_the_kmeans_fit_knows_nothing_of_tests():
    for module, needs in rust_imports().items():
        if module[:2] == ("kmeans", "fit"):
            assert not {needed[0] for needed in needs} & {"line", "inference", "explore"}, module
