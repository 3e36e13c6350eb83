"""The chosen algorithm: what it sends, the settings and options that fit it, and where its guarantee fails."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from attacks.context import Traits
from attacks.registry import ATTACKS
from byzmesh.algorithms.guarantees import Circumstances, caveats_of, fitting_options
from byzmesh.algorithms.messages import Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.algorithms.trial import Layers, try_out, try_out_with_server
from byzmesh.core import BadInput, unknown
from byzmesh.core.mixing import eigenvalues, is_balanced, is_symmetric
from byzmesh.core.plugins import Choice, choose, settled_options, with_options
from byzmesh.core.settings import Settings
from byzmesh.rules.context import virtual_of
from byzmesh.rules.registry import RULES, WITHOUT_TOLERANCE
from byzmesh.runlog.records import AgentPlan, Plan
from launcher.config.experiment import Experiment
from launcher.config.linkspec import values_by_edge
from launcher.planning.neighbourhoods import neighbourhoods_by_round

BIASED = "The weights give some agents more say than others, which biases the limit."


class Trial(NamedTuple):
    """The model on which a user's algorithm is tried."""

    entries: int
    layers: Layers | None = None


def declared_profile(given: Experiment) -> Profile | None:
    """That of a built-in algorithm, or of one without a graph. Any other has to be tried."""
    algorithm = choose(ALGORITHMS, given.algorithm)
    profile = Profile.of(ALGORITHMS.of(algorithm), algorithm.options)
    return profile if profile.server or profile.pooled or not ALGORITHMS.is_plugin(algorithm.name) else None


def expected_profile(given: Experiment) -> Profile:
    """Before any trial, a plug-in is taken to be like `dsgd`."""
    return declared_profile(given) or Profile()


def profile_of(algorithm: Choice, given: Experiment, settings: Settings, trial: Trial, agent: AgentPlan) -> Profile:
    """What the algorithm sends and calls, for a plug-in from a trial as `agent`. Refuses settings that it ignores."""
    is_given = {"--momentum": given.momentum, "--local-steps": given.local_steps > 1, "--optimizer": given.optimizer}
    stepping = [flag for flag in is_given if is_given[flag]]
    declared = declared_profile(given)
    profile = declared or try_out(
        algorithm,
        trial.entries,
        agent.id,
        agent.weights,
        settings.rounds,
        settings.lr,
        bool(stepping or given.script),
        not given.script,
        trial.layers,
    )
    if profile.server and ALGORITHMS.is_plugin(algorithm.name):
        declared, (server,) = None, agent.weights
        entries, layers = trial
        profile = try_out_with_server(algorithm, profile, entries, server, settings.rounds, settings.lr, layers)
    if declared and given.optimizer == "sgd":
        stepping.remove("--optimizer")
    needs = (
        (stepping, profile.steps, "takes plain gradient steps of its own", "agent.step()"),
        (["--rule"] if given.rule else [], profile.aggregates, "takes no rule", "inbox.aggregate()"),
        (
            ["--weights"] if given.weights else [],
            profile.mixes,
            "does not mix by the graph's weights",
            "aggregate(field)",
        ),
    )
    for flags, used, fact, call in needs:
        if flags and not used:
            why = fact if declared else f"did not call {call} in a trial"
            raise BadInput(f"The algorithm {algorithm.name} {why}, so {flags[0]} would have no effect. Leave that out.")
    # A plug-in may read its inbox without the rule, even in a round that no trial reaches.
    is_idle = declared is not None and profile.aggregates and settings.rule == "none" and not profile.server
    return replace(profile, silent=profile.silent or is_idle)


def refuse_meaningless(plan: Plan) -> None:
    """Raise `BadInput` for a rule or an attack that does not fit the algorithm's fields."""
    names = [field.name for field in plan.profile.fields]
    if plan.settings.local and plan.profile.disguises_model:
        raise BadInput(
            f"{plan.algorithm.name} sends the model only in parts or in another type, so --local cannot keep any of it "
            "at home. Send it as one field of float32, or leave the tensors out by agent.layers."
        )
    if any(exchange.answers is not None for exchange in plan.profile.exchanges):
        _refuse_one_way_links(plan)
    for attack in (agent.attack for agent in plan.agents if agent.attack):
        if (field := ATTACKS.common_options(attack).get("field")) not in (None, *names):
            raise unknown("field", str(field), names, f" in the messages of {plan.algorithm.name}")
        if plan.profile.disguises_model and Traits.of(ATTACKS.of(attack)).before:
            raise BadInput(
                f"The attack {attack.name} needs the model from before its step, and {plan.algorithm.name} sends the "
                "model only in parts or in another type. Send it as one field of float32, or use another --attack."
            )
    if not ALGORITHMS.is_plugin(plan.algorithm.name):
        for misfit in misfits(plan):
            raise BadInput(misfit)


def misfits(plan: Plan) -> Iterator[str]:
    """Parts that do not go together. With a plug-in algorithm, of which only a trial tells, these are mere warnings."""
    name = plan.algorithm.name
    if plan.profile.combines_other_fields and hasattr(RULES.of(plan.rule), "by_loss"):
        yield f"{plan.rule.name} judges models by their loss, but {name} sends other values too. Use another --rule."
    attacks = [] if plan.profile.aggregates else [agent.attack for agent in plan.agents if agent.attack]
    if any(attack.options.get("scale") == "search" for attack in attacks):
        yield f"scale=search tries strengths against the victim's rule, and {name} has none. Give a number."
    if trying := [attack.name for attack in attacks if Traits.of(ATTACKS.of(attack)).tries_rule]:
        yield f"The attack {trying[0]} tries messages against the victim's rule, and {name} has none. Use another."


def with_fitting_options(plan: Plan) -> Plan:
    """With the options that its algorithm wants here, in place of those that were not given."""
    wanted = fitting_options(ALGORITHMS.of(plan.algorithm), _circumstances(plan))
    algorithm = with_options(plan.algorithm, **wanted | plan.algorithm.options)
    return replace(plan.with_settings(algorithm=str(algorithm)), algorithm=algorithm)


def lost_guarantees(plan: Plan) -> Iterator[str]:
    """One line for each."""
    run = _circumstances(plan)
    sampling = plan.mixing.sampling
    profile = plan.profile
    yield from caveats_of(ALGORITHMS.of(plan.algorithm), run)
    yield from misfits(plan)
    # Drawn neighbours are balanced on average, which is what the analyses of sampling need.
    if not run.balanced and profile.mixes and profile.aggregates and plan.cooperates:
        advice = (
            "--algorithm push-sum corrects for that" if plan.directed or sampling else "--weights metropolis does not"
        )
        yield f"{BIASED} {advice}."
    if sampling and sampling.peers and not run.sampled:
        effect = "only makes the weights equal" if plan.has_graph else "has no effect"
        yield f"No agent has more than {sampling.peers} neighbours, so --peers {effect}."
    elif plan.compression and (sampling or (plan.rewiring and plan.rewiring.every == 1)):
        yield "Links change in every round, and each must catch up on its copy, so compression saves little."
    if "weights" not in plan.derived and plan.settings.weights != "metropolis" and _ignores_weights(plan):
        yield f"The rule {plan.rule.name} weighs all neighbours alike, so --weights has no effect on it."
    if profile.gives_weights and _ignores_weights(plan):
        yield (
            f"The rule {plan.rule.name} weighs all neighbours alike, so of the weights that {plan.algorithm.name} "
            "gives it, only a 0 has an effect. Rules such as mean, ios and scc use them all."
        )
    if plan.mixing.shares and _ignores_weights(plan):
        yield f"The rule {plan.rule.name} weighs all clients alike, so their shards' sizes have no effect on it."
    if plan.uses_torch_optim and not profile.steps:
        yield f"{plan.algorithm.name} did not call agent.step() in a trial, so it does not use {plan.optimizer.name}."


def _refuse_one_way_links(plan: Plan) -> None:
    run, name = _circumstances(plan), plan.algorithm.name
    if run.directed or run.in_turns:
        option = f" To choose fewer peers, write --algorithm {name}:peers=2." if "peers" in run.options else ""
        raise BadInput(
            f"{name} answers those who ask, so links must work both ways. Use an undirected --topology without "
            f"--peers.{option}"
        )


def _circumstances(plan: Plan) -> Circumstances:
    links = values_by_edge(plan.settings.link, plan.every_edge).values()
    sampling = plan.mixing.sampling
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
