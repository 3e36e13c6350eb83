"""`launch list`: every component, from its signature and its docstring."""

from __future__ import annotations

import inspect

from rich.console import Console
from rich.table import Table

from agent.catalogue import CATALOGUES, Catalogue, canonical
from agent.errors import unknown
from launcher.components import options

PLURALS = {catalogue.kind.replace("topology", "topologie") + "s": catalogue for catalogue in CATALOGUES}


def show_components(kind: str | None) -> None:
    wanted = [p for p, each in PLURALS.items() if kind is None or canonical(kind) in (p, each.kind)]
    if not wanted:
        raise unknown("kind of component", str(kind), PLURALS)
    console = Console(markup=False, highlight=False)
    for plural in wanted:
        console.print(f"{plural} (--{PLURALS[plural].kind})", style="bold")
        console.print(_table(PLURALS[plural]))
        console.print()


def _table(catalogue: Catalogue) -> Table:
    table = Table.grid(padding=(0, 2), pad_edge=True)
    table.add_column(style="cyan", width=28, overflow="fold")
    table.add_column()
    for name, function in catalogue.functions.items():
        defaults = [f"{k}={'auto' if p.default is None else p.default}" for k, p in options(catalogue, name).items()]
        summary = " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())
        table.add_row(f"{name}:{','.join(defaults)}" if defaults else name, summary)
    return table
