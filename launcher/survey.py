"""`launch topology`: the graph that an experiment would run on. It needs no data."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from agent.catalogue import RULES
from agent.errors import BadInput
from agent.storage import FORMAT
from launcher.components import choose
from launcher.console import Display
from launcher.experiment import Experiment
from launcher.planning import default_rule
from launcher.planning.network import Network, draw_network
from launcher.planning.risks import risks
from launcher.staging import new_file
from launcher.tables import grid_of, table_of
from runlog.describe import listing, span

PICTURES = (".svg", ".png", ".pdf")


def topology(experiment: Experiment) -> dict[str, Any]:
    """Show degrees, λ and who is at risk, and draw the graph to `out`. Returns what `--json` prints."""
    if experiment.out and experiment.out.suffix.lower() not in PICTURES:
        raise BadInput(f"--out names the picture here. End it with {', '.join(PICTURES)}.")
    network, display = draw_network(experiment), Display(experiment.quiet, experiment.as_json)
    facts = _facts(network, experiment)
    if not experiment.dry_run:
        facts["picture"] = os.fspath(_draw(network, facts, experiment.out))
    for warning in facts["warnings"]:
        display.warn(warning)
    if experiment.as_json:
        print(json.dumps(facts, indent=1))
    else:
        _show(facts, experiment, display)
    return facts


def _facts(network: Network, experiment: Experiment) -> dict[str, Any]:
    seating = network.seating
    rule = choose(RULES, experiment.rule or default_rule(len(seating.attacks)))
    exposed = {risk.label: set(ids) for risk, ids in risks(seating, rule).items()}
    agents = [
        {
            "id": n,
            "name": network.names[n] if network.names else None,
            "role": "byzantine" if n in seating.attacks else "honest",
            "degree": len(seating.weights.get(n, ())),
            "byzantine_neighbours": len(seating.hostile[n]) if n in seating.hostile else None,
            "tolerance": seating.tolerances.get(n),
            "risks": [label for label, ids in exposed.items() if n in ids],
        }
        for n in range(network.agents)
    ]
    return {
        "format": FORMAT,
        "lambda": seating.spectral_gap,
        "rule": str(rule),
        "warnings": network.warnings
        + ["This is the first of the graphs that --rewire draws."] * bool(network.rewiring),
        "picture": None,
        "edges": [list(edge) for edge in seating.edges],
        "agents": agents,
    }


def _draw(network: Network, facts: dict[str, Any], out: Path | None) -> Path:
    import matplotlib

    from runlog.charts import STYLE
    from runlog.graph_charts import graph

    at_risk = [agent["id"] for agent in facts["agents"] if agent["risks"]]
    with new_file(out, "topology", ".png") as (path, file), matplotlib.rc_context(STYLE):
        figure = graph(network.agents, network.seating.edges, network.seating.attacks, at_risk)
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=200)
    return path


def _show(facts: dict[str, Any], experiment: Experiment, display: Display) -> None:
    agents = facts["agents"]
    at_risk = [agent for agent in agents if agent["risks"]]
    lines = {
        "graph": f"{experiment.topology}, {len(agents):,} agents, {len(facts['edges']):,} edges",
        "degree": span([agent["degree"] for agent in agents]),
        "λ": f"{facts['lambda']:.4g} (1 mixes at once, 0 never)",
        "attackers": listing(agent["id"] for agent in agents if agent["role"] == "byzantine") or "none",
        "at risk": f"{listing(agent['id'] for agent in at_risk) or 'nobody'}, under {facts['rule']}",
    }
    columns = [key for key in agents[0] if key != "name" or agents[0]["name"]]
    rows = [
        [", ".join(agent[key]) if key == "risks" else "" if agent[key] is None else agent[key] for key in columns]
        for agent in (agents if len(agents) <= 20 else at_risk + [agent for agent in agents if not agent["risks"]])
    ]
    display.show(
        [grid_of(lines.items()), table_of("Agents", columns, rows, "--json")],
        f"Picture: {facts['picture']}" * bool(facts["picture"]),
    )
