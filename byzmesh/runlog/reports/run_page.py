"""report.html: one file that works offline."""

from collections.abc import Iterator

import jinja2

from byzmesh.runlog.records import METRICS, OWN_METRICS, VALIDATION, show
from byzmesh.runlog.reports import charts, graph_charts
from byzmesh.runlog.results import describe
from byzmesh.runlog.results.outputs import Outputs
from byzmesh.runlog.theory.theorems import QUANTITIES, TERMS

CURVES = {
    ("train_loss", "test_loss"): "Loss of the average honest model, on the honest agents' shards and on the test set.",
    ("train_accuracy", "test_accuracy", "local_test_accuracy"): (
        "Accuracy of the average model. If the agents' own (local) accuracy lags far behind, they do not agree."
    ),
    ("gap", "generalization_error", "label_shift"): (
        "The gap is the generalization error plus the label shift: the cost of classes that are held too little."
    ),
    ("consensus_error",): "How far the honest models are from their average: the mean squared distance.",
}
OWN_CURVES = {
    "test_accuracy": "Each honest agent's own model on the whole test set.",
    "generalization_error": "Each agent's own test loss, under the honest class mix, minus its train loss.",
}
THEORY_CURVES = {
    ("sigma2", "delta2"): "Gradient noise σ² and heterogeneity δ², at the average model.",
    ("rho",): "How far the rule's output strays from its virtual weights, relative to the spread of the honest models.",
    ("optimization_error",): "The objective at the average model, above its minimum (convex models only).",
}
_LOADER = jinja2.PackageLoader("byzmesh.runlog.reports")
TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
TEMPLATES.globals.update(describe=describe, show=show, own_metrics=OWN_METRICS, quantities=QUANTITIES, terms=TERMS)


@charts.styled()
def render(outputs: Outputs) -> str:
    """A run's report as HTML, with its charts inside."""
    plan = outputs.plan
    return TEMPLATES.get_template("report.html").render(
        plan=plan,
        summary=outputs.summary,
        metrics=METRICS | {name: meaning for name, meaning in VALIDATION.items() if name in outputs.summary},
        graph=charts.as_url(graph_charts.graph(len(plan.agents), plan.edges, plan.byzantine)),
        class_mix=charts.class_mix(plan),
        curves=dict(_curves(outputs)) if outputs.metrics else {},
        trust=_trust(outputs) if outputs.trust else {},
    )


def _trust(outputs: Outputs) -> dict[str, str]:
    plan, rows = outputs.plan, outputs.trust
    by_sender = graph_charts.trust_map(plan, rows)
    return {
        "The half of an edge that touches an agent shows how it treated the other end: the thicker, the more weight it "
        "kept; the darker, the more often it was distrusted.": graph_charts.trust_graph(plan, rows),
        "How often each sender was distrusted by its honest neighbours. A square marks an attacker.": by_sender,
        "The share of honest and of Byzantine messages that was distrusted.": graph_charts.trust_curves(rows),
    }


def _curves(outputs: Outputs) -> Iterator[tuple[str, str]]:
    """Each chart over rounds, after its caption."""
    for name, caption in () if outputs.plan.cooperates else OWN_CURVES.items():
        yield caption, charts.own_curves(outputs.agent_metrics, name)
    for names, caption in (CURVES | THEORY_CURVES if outputs.summary["diagnostics"] else CURVES).items():
        yield caption, charts.curves(outputs.metrics, names)
    for name in outputs.logged.columns:
        yield f"{name}: its mean over the rounds and agents that logged it.", charts.logged_curve(outputs.metrics, name)
