"""What cannot work, and what the user should know before trusting a result."""

import importlib.util
from collections.abc import Iterator
from typing import NamedTuple

from agent.transport.kinds import TRANSPORTS
from agent.transport.shaping import Shape
from attacks.registry import ATTACKS
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, Function, choose, options
from byzmesh.core.settings import Settings
from byzmesh.data.partitions.registry import PARTITIONS
from byzmesh.rules.context import Connectivity, Degree
from byzmesh.rules.registry import RULES, STEPS
from byzmesh.runlog.records import Plan
from byzmesh.runlog.results.describe import agents_named
from launcher.config.linkspec import values_by_edge
from launcher.planning import baselines, churn, listening, synchrony
from launcher.planning.algorithm import lost_guarantees, refuse_meaningless
from launcher.planning.cost import message_bytes, size_of
from launcher.planning.graph import BY_RANK
from launcher.planning.neighbourhoods import Neighbourhoods, neighbourhoods_by_round, traits
from launcher.planning.rehearsing import smallest_batch
from launcher.planning.worker_assignment import refuse_workers
from topologies.registry import TOPOLOGIES


def refuse_impossible(plan: Plan) -> None:
    """Raise `BadInput` for settings that cannot work together."""
    settings = plan.settings
    name = plan.settings.transport
    transport = TRANSPORTS[plan.settings.transport]
    _refuse_short_timeout(plan)
    if not plan.script:
        _refuse_untrainable(plan)
    refuse_meaningless(plan)
    baselines.refuse_at_a_server(plan)
    refuse_workers(plan)
    Degree.of(RULES.of(plan.rule)).check(plan.rule.name, max(agent.tolerance for agent in plan.agents))
    _refuse_missing_trackers(settings)
    if transport.gpu_per_rank and settings.device == "cpu":
        raise BadInput(f"{name} runs only between GPUs. Add --device cuda, or use --transport gloo.")
    if settings.encrypt and not (transport.secure or transport.in_process):
        raise BadInput(f"{name} cannot encrypt. Use --transport zmq, or leave --encrypt out.")
    for agent in plan.agents:
        if agent.attack and agent.stops_at is not None:
            if agent.leaves_at is not None:
                raise BadInput(f"{agent.attack.name} leaves for good, so it takes no stop. --churn brings agents back.")
            if agent.stops_at <= agent.attack.options.get("start", 0):
                raise BadInput(f"The attack {agent.attack} stops before it starts. Make stop greater than start.")
        if agent.attack and agent.on_wire and not transport.fault_tolerant:
            raise BadInput(
                f"The attack {agent.attack.name} breaks the protocol, and --transport {name} "
                "carries only forged values. Use --transport zmq."
            )


def _refuse_short_timeout(plan: Plan) -> None:
    size = message_bytes(plan)
    timeout = plan.settings.round_timeout
    transits = [Shape(**link).longest(size) for link in values_by_edge(plan.settings.link, plan.every_edge).values()]
    if timeout and TRANSPORTS[plan.settings.transport].delays and max(transits, default=0) >= timeout:
        raise BadInput(
            f"A message takes up to {max(transits):.3g} s on the shaped links, and --round-timeout is {timeout:g}. "
            "Raise it or leave it out; to drop messages, use --link loss=."
        )
    if timeout and not plan.simulated and plan.policy.bounds_drift and plan.slowest_step >= timeout:
        raise BadInput(
            f"Under this --compute a round takes up to {plan.slowest_step:.3g} s, and --round-timeout is {timeout:g}. "
            "Raise it or leave it out; to go on without slow agents, use --sync quorum."
        )


def _refuse_untrainable(plan: Plan) -> None:
    for agent in plan.agents:
        if agent.attack and traits(agent.attack).trains and not agent.samples:
            raise BadInput(
                f"The attack {agent.attack.name} trains, so it needs a shard. Use --holders all or iid-attackers."
            )
    if plan.schedule.name == "theory" and not plan.settings.l2:
        raise BadInput("--schedule theory divides by l2. Make --l2 greater than 0.")
    if smallest_batch(plan) < (least := size_of(plan).least_batch):
        raise BadInput(
            f"BatchNorm needs batches of {least} or more here. Raise --batch-size, or a DataLoader's batch_size."
        )


def warnings(plan: Plan, off_loopback: bool) -> Iterator[str]:
    """What may mislead in this run: unprotected agents, settings without effect, and unencrypted links."""
    yield from _exposed(plan)
    yield from _blind(plan)
    yield from lost_guarantees(plan)
    yield from _without_effect(plan)
    yield from synchrony.cautions(plan)
    yield from churn.cautions(plan)
    yield from baselines.cautions(plan)
    yield from listening.cautions(plan)
    held = {c for n in plan.honest for c, count in enumerate(plan.agents[n].class_counts) if count}
    names, kind = (
        (plan.data.stratum_names, "the targets") if plan.data.stratum_names else (plan.data.class_names, "class")
    )
    if not plan.by_site and (untested := [names[c] for c in sorted(held) if not plan.data.test_counts[c]]):
        yield f"The test set lacks {kind} {untested[0]!r}, so generalization_error is undefined."
    if not TRANSPORTS[plan.settings.transport].in_process and off_loopback and not plan.settings.encrypt:
        yield "Links leave loopback unencrypted: anyone on the network can read their secrets and models."


def _exposed(plan: Plan) -> Iterator[str]:
    if not plan.profile.aggregates:
        if plan.byzantine and ALGORITHMS.is_plugin(plan.algorithm.name):
            yield f"The algorithm {plan.algorithm.name} never aggregates, so no rule defends it."
        return
    exposed: dict[Risk, set[int]] = {}
    for _, neighbourhoods in neighbourhoods_by_round(plan):
        for risk, ids in risks(neighbourhoods, plan.rule).items():
            exposed.setdefault(risk, set()).update(ids)
    changing = ""
    if plan.rewiring:
        changing = " in some of the graphs"
    elif plan.absences:
        changing = " in some rounds"
    for risk, agents in exposed.items():
        who = "the server" if plan.server is not None else agents_named(sorted(agents))
        yield risk.sentence.replace("AGENTS", who + changing)


def _blind(plan: Plan) -> Iterator[str]:
    """A rule would look robust against an attack that has nothing to forge from."""
    current = next(neighbourhoods_by_round(plan))[1]
    sampling = plan.mixing.sampling
    informed = []
    for n, attack in current.attacks.items():
        if traits(attack).sees != "neighbourhood":
            continue
        for victim in current.victims(n):
            others = (current.joiners.get(victim) or current.weights[victim]).keys() - current.attacks.keys()
            informed.append(not others.isdisjoint([*current.weights[n], *current.tapped[n]]))
    hears_one = sampling is not None and sampling.peers in (None, 1)
    if informed and (hears_one or not (any(informed) or plan.rewiring)):
        yield (
            "Attackers hear no honest neighbour of their victims, so an attack that is forged from those may have no "
            "effect, as with alie and dissensus."
        )


def _without_effect(plan: Plan) -> Iterator[str]:
    settings, fields = plan.settings, Settings.model_fields
    attacks = [agent.attack for agent in plan.agents if agent.attack]
    if not plan.byzantine and settings.attack != fields["attack"].default and not (plan.trigger or plan.backdoor):
        if not plan.listeners:
            yield "--attack has no effect without Byzantine agents. Add --byz."
        elif idle := [text for text in settings.attack if not traits(choose(ATTACKS, text)).passive]:
            yield f"--attack {idle[0]} has no effect without Byzantine agents. Add --byz."
    for key, registry, text in (("p", TOPOLOGIES, settings.topology), ("beta", PARTITIONS, settings.partition)):
        choice = choose(registry, text)
        takes = choice.name in registry.functions and key in options(registry, choice)
        if getattr(settings, key) != fields[key].default and not takes:
            yield f"--{key} has no effect on the {registry.kind} {text}."
    if "tolerance" not in plan.derived and settings.tolerance != "max" and not plan.profile.aggregates:
        yield f"--tolerance has no effect on the algorithm {plan.algorithm.name}, which takes no rule."
    is_placed = plan.byzantine or (plan.listeners and plan.has_graph)
    if settings.placement in BY_RANK and ("byz_ids" not in plan.derived or not is_placed) and not plan.rewiring:
        yield "--placement has no effect unless --byz draws the attackers."
    if any(attack.options.get("start", 0) >= plan.rounds for attack in attacks):
        yield "The run ends before an attack starts. Lower its start, or raise --rounds."
    boosts = any(attack.name == "backdoor" and attack.options.get("boost", 1) != 1 for attack in attacks)
    if boosts and not plan.profile.sends_stepped_model:
        yield f"A backdoor's boost has no effect on the model, which {plan.algorithm.name} sends before its step."
    if settings.diagnostics and not settings.eval_samples and not plan.is_softmax_regression:
        yield "--diagnostics takes a backward pass per sample for this model. --eval-samples limits that."
    if settings.diagnostics and settings.algorithm != fields["algorithm"].default:
        yield "The theorems behind --diagnostics are about dsgd. For another algorithm, only the measurements hold."
    if settings.diagnostics and (plan.compression or plan.mixing.sampling):
        yield "The theorems behind --diagnostics take whole messages on one graph. Here, only the measurements hold."
    if settings.diagnostics and plan.profile.aggregates and not plan.profile.mixes:
        yield f"ρ̂, χ² and λ are measured against the graph's weights, and {plan.algorithm.name} has its own."
    if settings.diagnostics and plan.uses_torch_optim:
        yield "The theorems behind --diagnostics are about sgd. For another optimizer, only the measurements hold."
    crashes = [attack.options.get("round") for attack in attacks if attack.name == "crash"]
    if any((options(ATTACKS, Choice("crash"))["round"].default if k is None else k) >= plan.rounds for k in crashes):
        yield "The run ends before its attackers crash. Give an earlier round, as in --attack crash:round=10."
    timed = any(values.keys() - {"loss"} for values in values_by_edge(settings.link, plan.every_edge).values())
    if timed and not (plan.simulated or TRANSPORTS[settings.transport].delays):
        yield f"--transport {settings.transport} applies a link's loss, but not its delay, jitter or rate."


class Risk(NamedTuple):
    """A reason why a rule may fail an agent, as a label for a table and as a warning."""

    label: str
    sentence: str
    """With AGENTS in place of those whom it concerns."""


OUTNUMBERED = Risk(
    "half are attackers", "Half or more of the closed neighbourhood is Byzantine for AGENTS. No rule protects those."
)
OVERRUN = Risk("more attackers than b", "Byzantine neighbours exceed the tolerance b for AGENTS. Raise --tolerance.")
THIN = Risk("d ≤ 2b", "The degree is at most 2b for AGENTS: too few neighbours for a rule's usual guarantee.")


def risks(neighbourhoods: Neighbourhoods, rule: Choice) -> dict[Risk, list[int]]:
    """The honest agents that each risk concerns, in one graph."""
    found: dict[Risk, list[int]] = {}
    stages, has_own = _stages(rule), neighbourhoods.mixing.server is None
    if rule.name == "none":
        return found
    for n in neighbourhoods.judges:
        d = neighbourhoods.degrees[n]
        f = neighbourhoods.threats[n]
        b = neighbourhoods.tolerances[n]
        met = [OUTNUMBERED] if 2 * f >= d + has_own else []
        if rule.name != "mean":
            short = list(_shortages(stages, d, b, has_own)) if b else []
            if f > b:
                met.append(OVERRUN)
            if b > 0 and d <= 2 * b and not short:
                met.append(THIN)
            met += short
        for risk in met:
            found.setdefault(risk, []).append(n)
    return found | _loosely_connected(neighbourhoods, rule)


def _loosely_connected(neighbourhoods: Neighbourhoods, rule: Choice) -> dict[Risk, list[int]]:
    """A condition on the whole graph concerns every honest agent."""
    need = Connectivity.of(RULES.of(rule))
    least = need.times * max(neighbourhoods.tolerances.values())
    if not least or neighbourhoods.connectivity is None or neighbourhoods.connectivity >= least:
        return {}
    sentence = f"The graph is too loosely connected for AGENTS: the guarantee of {rule.name} needs {need}."
    return {Risk(str(need).replace("≥", "<"), f"{sentence} `launch topology` shows μ₂."): neighbourhoods.judges}


def has_enough(rule: Choice, d: int, b: int) -> bool:
    """Whether d neighbours meet the conditions that a rule and its steps state."""
    return not any(_shortages(_stages(rule), d, b))


def _stages(rule: Choice) -> list[tuple[Choice, Function]]:
    steps = [(step, STEPS.of(step)) for step in RULES.steps_in(rule.name)]
    return [*steps, (Choice(RULES.parts(rule.name)[1]), RULES.of(rule))]


def _shortages(stages: list[tuple[Choice, Function]], d: int, b: int, has_own: bool = True) -> Iterator[Risk]:
    """Of the steps and the rule, each at the degree that the steps before it leave."""
    after = ""
    for choice, function in stages:
        need = Degree.of(function) if has_own else Degree.of(function).at_server()
        if d < need.times * b + need.plus:
            verdict = "is at most 2b" if (need.times, need.plus) == (2, 1) else "is too low"
            needs = f"{choice.name} needs {need}, and below that it {need.below}"
            yield Risk(str(need).replace("≥", "<") + after, f"The degree{after} {verdict} for AGENTS: {needs}.")
        if leaves := getattr(function, "leaves", None):
            d = leaves(d, **choice.options) if has_own else leaves(d - 1, **choice.options) + 1
            after = f" after {choice.name}"


def _refuse_missing_trackers(settings: Settings) -> None:
    """Refuse `--tensorboard` or `--wandb` before the run starts, if its package is not installed."""
    for flag, name in (("tensorboard", "TensorBoard"), ("wandb", "Weights & Biases")):
        if getattr(settings, flag) and importlib.util.find_spec(flag) is None:
            raise BadInput(f'--{flag} needs {name}. In the byzmesh folder, run: pip install ".[{flag}]"')
