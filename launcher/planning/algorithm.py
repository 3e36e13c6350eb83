"""What the chosen algorithm sends, and which settings it has a use for."""

from collections.abc import Iterator
from dataclasses import replace

from attacks.context import Traits
from attacks.registry import ATTACKS
from byzmesh.algorithms.messages import Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.algorithms.trial import try_out
from byzmesh.core import BadInput, unknown
from byzmesh.core.plugins import Choice, choose
from byzmesh.core.settings import Settings
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import AgentPlan, Plan
from launcher.config.experiment import Experiment


def declared_profile(given: Experiment) -> Profile | None:
    """That of a built-in algorithm. A plug-in has to be tried."""
    algorithm = choose(ALGORITHMS, given.algorithm)
    return None if ALGORITHMS.is_plugin(algorithm.name) else Profile.of(ALGORITHMS.of(algorithm))


def expected_profile(given: Experiment) -> Profile:
    """Before any trial, a plug-in is taken to be like `dsgd`."""
    return declared_profile(given) or Profile()


def profile_of(algorithm: Choice, given: Experiment, settings: Settings, entries: int, agent: AgentPlan) -> Profile:
    """What the algorithm sends and calls, for a plug-in from a trial as `agent`. Refuses settings that it ignores."""
    stepping = ["--momentum"] * bool(given.momentum) + ["--local-steps"] * (given.local_steps > 1)
    stepping += ["--optimizer"] * bool(given.optimizer)
    declared = declared_profile(given)
    profile = declared or try_out(
        algorithm, entries, agent.id, agent.weights, settings.rounds, settings.lr, bool(stepping)
    )
    if declared and given.optimizer == "sgd":
        stepping.remove("--optimizer")
    needs = (
        (stepping, profile.steps, "takes plain gradient steps of its own", "agent.step()"),
        (["--rule"] * bool(given.rule), profile.aggregates, "takes no rule", "inbox.aggregate()"),
        (["--weights"] * bool(given.weights), profile.mixes, "does not mix by the graph's weights", "aggregate(field)"),
    )
    for flags, used, fact, call in needs:
        if flags and not used:
            why = fact if declared else f"did not call {call} in a trial"
            raise BadInput(f"The algorithm {algorithm.name} {why}, so {flags[0]} would have no effect. Leave that out.")
    # A plug-in may read its inbox without the rule, even in a round that no trial reaches.
    return replace(profile, silent=declared is not None and profile.aggregates and settings.rule == "none")


def refuse_meaningless(plan: Plan) -> None:
    """Raise `BadInput` for a rule or an attack that does not fit the algorithm's fields."""
    names = [field.name for field in plan.profile.fields]
    for attack in (agent.attack for agent in plan.agents if agent.attack):
        if (field := ATTACKS.common_options(attack).get("field")) not in (None, *names):
            raise unknown("field", str(field), names, f" in the messages of {plan.algorithm.name}")
        if plan.profile.disguises_model and Traits.of(ATTACKS.of(attack)).before:
            raise BadInput(
                f"The attack {attack.name} needs the model from before its step, and {plan.algorithm.name} sends the "
                "model only in parts or in another type. Send it as one field of float32, or use another --attack."
            )
    for misfit in misfits(plan) if not ALGORITHMS.is_plugin(plan.algorithm.name) else ():
        raise BadInput(misfit)


def misfits(plan: Plan) -> Iterator[str]:
    """Parts that do not go together. With a plug-in algorithm, of which only a trial tells, these are mere warnings."""
    name = plan.algorithm.name
    if plan.profile.combines_other_fields and hasattr(RULES.of(plan.rule), "by_loss"):
        yield f"{plan.rule.name} judges models by their loss, but {name} sends other values too. Use another --rule."
    searches = any(agent.attack and agent.attack.options.get("scale") == "search" for agent in plan.agents)
    if searches and not plan.profile.aggregates:
        yield f"scale=search tries strengths against the victim's rule, and {name} has none. Give a number."
