"""Imports run one way."""

import ast
from importlib.util import resolve_name

import networkx as nx
from harness import ROOT

import byzmesh
from byzmesh.core.packages import PACKAGES

EXEMPT = {"byzmesh/__init__.py", "launcher/__main__.py"}


def package_of(name):
    """The package that holds what a dotted name means. None for another project's."""
    parts = name.split(".")
    while parts and not ROOT.joinpath(*parts, "__init__.py").exists():
        parts.pop()
    return ".".join(parts) if parts and parts[0] in PACKAGES else None


def imports():
    """(file, its package, the name imported), also from within functions and `if TYPE_CHECKING`."""
    for path in (path.relative_to(ROOT) for top in PACKAGES for path in (ROOT / top).rglob("*.py")):
        package = ".".join(path.parent.parts)
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())) if str(path) not in EXEMPT else ():
            if isinstance(node, ast.Import):
                yield from ((path, package, each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((path, package, f"{module}.{each.name}") for each in node.names)


def test_no_packages_import_each_other_not_even_a_parent_and_its_child():
    graph = nx.DiGraph()
    for path, package, name in imports():
        if (other := package_of(name)) not in (None, package):
            graph.add_edge(package, other, by=f"{path} imports {name}")
    assert graph.has_edge("launcher.planning", "byzmesh.core")
    cycle = next(nx.simple_cycles(graph), [])
    assert [graph[a][b]["by"] for a, b in zip(cycle, cycle[1:] + cycle[:1], strict=True)] == []


def test_nothing_inside_takes_a_name_from_the_facade():
    offered = {f"byzmesh.{name}" for name in (*byzmesh.__all__, "*")}
    assert [(path, name) for path, _, name in imports() if name in offered] == []
