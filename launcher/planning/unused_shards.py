"""Find in a script's source that it ignores what `mesh.shard` returns."""

import ast

from byzmesh.core import BadInput
from byzmesh.core.plugins import store
from byzmesh.core.script import Script


def refuse_unused_shard(script: Script) -> None:
    """Refuse a call that stands by itself, and a script in which no call's result is ever read."""
    files = {name: store.syntax_nodes(source) for name, source in store.sources(script.code).items()}
    nodes = [(name, node) for name, each in files.items() for node in each]
    read = {_name_read(node) for _, node in nodes}
    dropped = [(name, node.lineno) for name, node in nodes if isinstance(node, ast.Expr) and _is_shard(node.value)]
    unread = [(name, node.lineno) for name, node in nodes if isinstance(node, ast.Assign) and _is_unread(node, read)]
    calls = sum(isinstance(node, ast.Attribute) and node.attr == "shard" for _, node in nodes)
    if dropped or 0 < calls == len(unread):
        name, line = min(dropped or unread)
        raise BadInput(
            f"Nothing uses what mesh.shard returns in line {line} of {name}, so every agent would train on all the "
            "data. Train on the result, as in train_set = mesh.shard(train_set)."
        )


def _is_shard(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "mesh.shard"


def _is_unread(assignment: ast.Assign, read: set[str | None]) -> bool:
    targets = [each for target in assignment.targets for each in getattr(target, "elts", [target])]
    return _is_shard(assignment.value) and all(isinstance(each, ast.Name) and each.id not in read for each in targets)


def _name_read(node: ast.AST) -> str | None:
    """Another file reads a name by importing it, or as an attribute of its module."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.name if isinstance(node, ast.alias) else None
