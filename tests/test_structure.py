"""The shape of the package that docs/architecture.md describes."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import dscan

ROOT = Path(dscan.__file__).parent


@pytest.fixture(scope="module")
def modules():
    """Each module's syntax tree, by its dotted name."""

    def name_of(path):
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    return {name_of(path): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def nodes(tree, kind):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def test_no_files_import_each_other_in_a_circle(modules):
    """Imports within functions, and those for type checkers, count too."""

    def imported_by(tree):
        names = {alias.name for node in nodes(tree, ast.Import) for alias in node.names}
        for node in nodes(tree, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if submodule in modules else node.module)
        return names & modules.keys()

    graph = {name: imported_by(tree) for name, tree in modules.items()}
    assert "dscan.engine.passes" in graph["dscan.engine.pair_spec"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


def test_no_two_classes_have_one_name(modules):
    classes = (node for tree in modules.values() for node in nodes(tree, ast.ClassDef))
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 1] == []


def test_pairs_are_specified_by_composition(modules):
    classes = (node for tree in modules.values() for node in nodes(tree, ast.ClassDef))
    bases = {ast.unparse(base) for node in classes for base in node.bases}
    assert "PairFold" in bases
    assert not bases & {"PairSpec", "PairReader"}


@pytest.mark.parametrize("package", ["engine", "results", "jobs", "cluster"])
def test_the_lower_layers_know_no_marginal_variant_and_no_lead(package):
    words = re.compile(r"marginal|(?<![a-z])lead(s|ers?)?(?![a-z])", re.IGNORECASE)
    files = (ROOT / package).rglob("*.py")
    assert [path.name for path in files if words.search(path.read_text())] == []
