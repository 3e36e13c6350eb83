"""Fit an algorithm's options to a run, and say where its usual guarantee does not hold."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from byzmesh.algorithms.guarantees import Circumstances, caveats_of, fitting_options
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core.mixing import eigenvalues, is_balanced, is_symmetric
from byzmesh.core.plugins import settled_options, with_options
from byzmesh.rules.context import virtual_of
from byzmesh.rules.registry import RULES, WITHOUT_TOLERANCE
from byzmesh.runlog.records import Plan
from launcher.config.linkspec import values_by_edge
from launcher.planning.algorithm import misfits
from launcher.planning.neighbourhoods import neighbourhoods_by_round

BIASED = "The weights give some agents more say than others, which biases the limit."


def with_fitting_options(plan: Plan) -> Plan:
    """With the options that its algorithm wants here, in place of those that were not given."""
    wanted = fitting_options(ALGORITHMS.of(plan.algorithm), _circumstances(plan))
    algorithm = with_options(plan.algorithm, **wanted | plan.algorithm.options)
    return replace(plan.with_settings(algorithm=str(algorithm)), algorithm=algorithm)


def lost_guarantees(plan: Plan) -> Iterator[str]:
    """One line for each."""
    run, sampling, profile = _circumstances(plan), plan.mixing.sampling, plan.profile
    yield from caveats_of(ALGORITHMS.of(plan.algorithm), run)
    yield from misfits(plan)
    # Drawn neighbours are balanced on average, which is what the analyses of sampling need.
    if not run.balanced and profile.mixes and profile.aggregates and plan.cooperates:
        advice = (
            "--algorithm push-sum corrects for that" if plan.directed or sampling else "--weights metropolis does not"
        )
        yield f"{BIASED} {advice}."
    if sampling and sampling.peers and not run.sampled:
        yield f"No agent has more than {sampling.peers} neighbours, so --peers only makes the weights equal."
    elif plan.compression and (sampling or (plan.rewiring and plan.rewiring.every == 1)):
        yield "Links change in every round, and each must catch up on its copy, so compression saves little."
    if "weights" not in plan.derived and plan.settings.weights != "metropolis" and _ignores_weights(plan):
        yield f"The rule {plan.rule.name} weighs all neighbours alike, so --weights has no effect on it."
    if plan.uses_torch_optim and not profile.steps:
        yield f"{plan.algorithm.name} did not call agent.step() in a trial, so it does not use {plan.optimizer.name}."


def _circumstances(plan: Plan) -> Circumstances:
    links, sampling = values_by_edge(plan.settings.link, plan.every_edge).values(), plan.mixing.sampling
    graphs = [each.weights for _, each in neighbourhoods_by_round(plan)]
    most = max(len(row) for weights in graphs for row in weights.values())
    sampled = bool(sampling and sampling.peers and sampling.peers < most)
    robust = plan.rule.name not in WITHOUT_TOLERANCE
    return Circumstances(
        options=settled_options(ALGORITHMS, plan.algorithm),
        robust=robust,
        attacked=not plan.profile.silent and any(plan.agents[n].leaves_at != 0 for n in plan.byzantine),
        lossy=any(link.get("loss") for link in links),
        directed=plan.directed or sampled,
        changing=len(graphs) > 1 or sampled or (sampling is not None and not sampling.peers),
        balanced=all(is_balanced(plan.mixing.on_average(weights)) for weights in graphs),
        sampled=sampled,
        symmetric=all(map(is_symmetric, graphs)),
        eigenvalues=cache(lambda: eigenvalues(plan.mixing.on_average(graphs[0]))),
        churn=bool(plan.absences),
        in_turns=sampled or (sampling is not None and not sampling.peers),
        derived=plan.derived,
        b=max(agent.tolerance for agent in plan.agents) if robust else 0,
    )


def _ignores_weights(plan: Plan) -> bool:
    return not RULES.is_plugin(plan.rule.name) and virtual_of(RULES.of(plan.rule)) == "uniform"
