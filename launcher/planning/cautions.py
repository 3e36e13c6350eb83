"""What cannot work, and what the user should know before trusting a result."""

from __future__ import annotations

from collections.abc import Iterator

from agent.transport.shaping import Shape
from byzmesh.core.errors import BadInput
from byzmesh.core.plugins.choosing import choose, options
from byzmesh.core.plugins.registry import ATTACKS, PARTITIONS, TOPOLOGIES, Choice
from byzmesh.learning.models import image_shape
from byzmesh.runlog.records.plan import Plan
from byzmesh.runlog.results.describe import listing
from byzmesh.runlog.results.mirror import require_tensorboard
from launcher.config.experiment import Experiment
from launcher.config.linkspec import values_by_edge
from launcher.planning.neighbourhoods import neighbourhoods_by_round, traits
from launcher.planning.resources import model_size
from launcher.planning.risks import Risk, risks


def refuse_impossible(experiment: Experiment, plan: Plan) -> None:
    _refuse_short_timeout(experiment, plan)
    _refuse_untrainable(experiment, plan)
    if experiment.tensorboard:
        require_tensorboard()
    if experiment.transport == "nccl" and experiment.device == "cpu":
        raise BadInput("nccl runs only between GPUs. Add --device cuda, or use --transport gloo.")
    if experiment.transport in ("gloo", "nccl") and experiment.encrypt:
        raise BadInput(f"{experiment.transport} cannot encrypt. Use --transport zmq, or leave --encrypt out.")
    if experiment.transport == "zmq":
        return
    for agent in plan.agents:
        if agent.attack and agent.on_wire:
            raise BadInput(
                f"The attack {agent.attack.name} breaks the protocol, and --transport {experiment.transport} "
                "carries only forged values. Use --transport zmq."
            )


def _refuse_short_timeout(experiment: Experiment, plan: Plan) -> None:
    size, timeout = 4 * model_size(plan.model, plan.data.task).entries, experiment.round_timeout
    transits = [Shape(**values).longest(size) for values in values_by_edge(experiment.link, plan.every_edge).values()]
    if timeout and experiment.transport == "zmq" and max(transits, default=0) >= timeout:
        raise BadInput(
            f"A message takes up to {max(transits):.3g} s on the shaped links, and --round-timeout is {timeout:g}. "
            "Raise it or leave it out; to drop messages, use --link loss=."
        )


def _refuse_untrainable(experiment: Experiment, plan: Plan) -> None:
    for agent in plan.agents:
        if agent.attack and traits(agent.attack).trains and not agent.samples:
            raise BadInput(f"The attack {agent.attack.name} trains, so it needs a shard. Use --holders all.")
    if experiment.augment:
        image_shape(plan.data.task.shape, "--augment")
    smallest = (
        min(plan.agents[n].samples for n in plan.honest) if experiment.batch_size == "full" else experiment.batch_size
    )
    if smallest < (least := model_size(plan.model, plan.data.task).least_batch):
        raise BadInput(f"BatchNorm needs batches of {least} or more on images this small. Raise --batch-size.")


def warnings(experiment: Experiment, plan: Plan, off_loopback: bool) -> Iterator[str]:
    yield from _exposed(plan)
    yield from _without_effect(experiment, plan)
    held = {c for n in plan.honest for c, count in enumerate(plan.agents[n].class_counts) if count}
    if untested := [plan.data.class_names[c] for c in sorted(held) if not plan.data.test_counts[c]]:
        yield f"The test set lacks class {untested[0]!r}, so generalization_error and label_shift are undefined."
    if experiment.transport != "inproc" and off_loopback and not experiment.encrypt:
        yield "Links leave loopback unencrypted: anyone on the network can read their secrets and models."


def _exposed(plan: Plan) -> Iterator[str]:
    assert plan.rule
    exposed: dict[Risk, set[int]] = {}
    for _, neighbourhoods in neighbourhoods_by_round(plan):
        for risk, ids in risks(neighbourhoods, plan.rule).items():
            exposed.setdefault(risk, set()).update(ids)
    for risk, agents in exposed.items():
        yield risk.sentence.replace("AGENTS", _agents(sorted(agents)) + " in some of the graphs" * bool(plan.rewiring))


def _without_effect(experiment: Experiment, plan: Plan) -> Iterator[str]:
    fields = Experiment.model_fields
    if not plan.byzantine and experiment.attack != fields["attack"].default:
        yield "--attack has no effect without Byzantine agents. Add --byz."
    for key, registry, text in (("p", TOPOLOGIES, experiment.topology), ("beta", PARTITIONS, experiment.partition)):
        takes = (choice := choose(registry, text)).name in registry.functions and key in options(registry, choice)
        if getattr(experiment, key) != fields[key].default and not takes:
            yield f"--{key} has no effect on the {registry.kind} {text}."
    if experiment.placement != "random" and ("byz_ids" not in plan.derived or not plan.byzantine) and not plan.rewiring:
        yield "--placement has no effect unless --byz draws the attackers."
    if any(agent.attack.options.get("start", 0) >= plan.rounds for agent in plan.agents if agent.attack):
        yield "The run ends before an attack starts. Lower its start, or raise --rounds."
    if experiment.diagnostics and not experiment.eval_samples and not model_size(plan.model, plan.data.task).convex:
        yield "--diagnostics takes a backward pass per sample for a neural model. --eval-samples limits that."
    crashes = [
        agent.attack.options.get("round") for agent in plan.agents if agent.attack and agent.attack.name == "crash"
    ]
    if any((options(ATTACKS, Choice("crash"))["round"].default if k is None else k) >= plan.rounds for k in crashes):
        yield "The run ends before its attackers crash. Give an earlier round, as in --attack crash:round=10."
    timed = any(values.keys() - {"loss"} for values in values_by_edge(experiment.link, plan.every_edge).values())
    if timed and experiment.transport != "zmq":
        yield f"--transport {experiment.transport} applies a link's loss, but not its delay, jitter or rate."


def _agents(ids: list[int]) -> str:
    return f"agent{'s' * (len(ids) > 1)} {listing(ids)}"
