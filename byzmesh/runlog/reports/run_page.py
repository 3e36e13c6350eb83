"""report.html: one file that works offline."""

import jinja2
import matplotlib

from byzmesh.runlog.records import METRICS, OWN_METRICS, VALIDATION, show
from byzmesh.runlog.reports import charts, graph_charts
from byzmesh.runlog.results import describe
from byzmesh.runlog.results.outputs import Outputs
from byzmesh.runlog.theory.theorems import QUANTITIES, TERMS

CURVES = {
    "Loss of the average honest model, on the honest agents' shards and on the test set.": ("train_loss", "test_loss"),
    "Accuracy of the average model. If the agents' own (local) accuracy lags far behind, they do not agree.": (
        "train_accuracy",
        "test_accuracy",
        "local_test_accuracy",
    ),
    "The gap is the generalization error plus the label shift: the cost of classes that are held too little.": (
        "gap",
        "generalization_error",
        "label_shift",
    ),
    "How far the honest models are from their average: the mean squared distance.": ("consensus_error",),
}
OWN_CURVES = {
    "Each honest agent's own model on the whole test set.": "test_accuracy",
    "Each agent's own test loss, under the honest class mix, minus its train loss.": "generalization_error",
}


THEORY_CURVES = {
    "Gradient noise σ² and heterogeneity δ², at the average model.": ("sigma2", "delta2"),
    "How far the rule's output strays from its virtual weights, relative to the spread of the honest models.": ("rho",),
    "The objective at the average model, above its minimum (convex models only).": ("optimization_error",),
}


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("byzmesh.runlog.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(name)


def render(outputs: Outputs) -> str:
    plan = outputs.plan
    with charts.quiet_fonts(), matplotlib.rc_context(charts.STYLE):
        graph = charts.as_url(graph_charts.graph(len(plan.agents), plan.edges, plan.byzantine))
        layout = {"graph": graph, "class_mix": charts.class_mix(plan)}
    return template("report.html").render(
        quantities=QUANTITIES,
        terms=TERMS,
        plan=plan,
        summary=outputs.summary,
        setup=describe.setup(plan),
        faults=describe.faults(outputs.summary),
        curves=_curves(outputs),
        trust=_trust(outputs),
        distrust=describe.distrust(outputs.summary),
        metrics=METRICS | {name: meaning for name, meaning in VALIDATION.items() if name in outputs.summary},
        own_metrics=OWN_METRICS,
        show=show,
        why=describe.why,
        **layout,
    )


def _trust(outputs: Outputs) -> dict[str, str]:
    if not (rows := outputs.trust):
        return {}
    return {
        "The half of an edge that touches an agent shows how it treated the other end: the thicker, the more weight it "
        "kept; the darker, the more often it was distrusted.": graph_charts.trust_graph(outputs.plan, rows),
        "How often each sender was distrusted by its honest neighbours. A square marks an attacker.": (
            graph_charts.trust_map(outputs.plan, rows)
        ),
        "The share of honest and of Byzantine messages that was distrusted.": graph_charts.trust_curves(rows),
    }


def _curves(outputs: Outputs) -> dict[str, str]:
    if not outputs.metrics:
        return {}
    wanted = CURVES | (THEORY_CURVES if outputs.summary["diagnostics"] else {})
    wanted |= {
        f"{name}: its mean over the rounds and agents that logged it.": (name,) for name in outputs.logged.columns
    }
    average = {caption: charts.curves(outputs.metrics, names) for caption, names in wanted.items()}
    if outputs.plan.cooperates:
        return average
    return {caption: charts.own_curves(outputs.agent_metrics, name) for caption, name in OWN_CURVES.items()} | average
