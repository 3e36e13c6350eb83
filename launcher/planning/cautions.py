"""What cannot work, and what the user should know before trusting a result."""

from __future__ import annotations

from collections.abc import Iterator

from agent.catalogue import ATTACKS, PARTITIONS, TOPOLOGIES, Choice
from agent.errors import BadInput
from agent.learning.models import image_shape
from agent.transport.shaping import Shape
from launcher.components import choose, options
from launcher.experiment import Experiment
from launcher.linkspec import values_by_edge
from launcher.planning.resources import model_size
from launcher.planning.risks import Risk, risks
from launcher.planning.seating import seatings, traits
from runlog.describe import listing
from runlog.mirror import require_tensorboard
from runlog.plan import Plan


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
    for seat in plan.seats:
        if seat.attack and seat.on_wire:
            raise BadInput(
                f"The attack {seat.attack.name} breaks the protocol, and --transport {experiment.transport} "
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
    for seat in plan.seats:
        if seat.attack and traits(seat.attack).trains and not seat.samples:
            raise BadInput(f"The attack {seat.attack.name} trains, so it needs a shard. Use --holders all.")
    if experiment.augment:
        image_shape(plan.data.task.shape, "--augment")
    smallest = (
        min(plan.seats[n].samples for n in plan.honest) if experiment.batch_size == "full" else experiment.batch_size
    )
    if smallest < (least := model_size(plan.model, plan.data.task).least_batch):
        raise BadInput(f"BatchNorm needs batches of {least} or more on images this small. Raise --batch-size.")


def warnings(experiment: Experiment, plan: Plan, off_loopback: bool) -> Iterator[str]:
    yield from _exposed(plan)
    yield from _without_effect(experiment, plan)
    held = {c for n in plan.honest for c, count in enumerate(plan.seats[n].class_counts) if count}
    if untested := [plan.data.class_names[c] for c in sorted(held) if not plan.data.test_counts[c]]:
        yield f"The test set lacks class {untested[0]!r}, so generalization_error and label_shift are undefined."
    if experiment.transport != "inproc" and off_loopback and not experiment.encrypt:
        yield "Links leave loopback unencrypted: anyone on the network can read their secrets and models."


def _exposed(plan: Plan) -> Iterator[str]:
    assert plan.rule
    exposed: dict[Risk, set[int]] = {}
    for _, seating in seatings(plan):
        for risk, ids in risks(seating, plan.rule).items():
            exposed.setdefault(risk, set()).update(ids)
    for risk, agents in exposed.items():
        yield risk.sentence.replace("AGENTS", _agents(sorted(agents)) + " in some of the graphs" * bool(plan.rewiring))


def _without_effect(experiment: Experiment, plan: Plan) -> Iterator[str]:
    fields = Experiment.model_fields
    if not plan.byzantine and experiment.attack != fields["attack"].default:
        yield "--attack has no effect without Byzantine agents. Add --byz."
    for key, catalogue, text in (("p", TOPOLOGIES, experiment.topology), ("beta", PARTITIONS, experiment.partition)):
        takes = (choice := choose(catalogue, text)).name in catalogue.functions and key in options(catalogue, choice)
        if getattr(experiment, key) != fields[key].default and not takes:
            yield f"--{key} has no effect on the {catalogue.kind} {text}."
    if experiment.placement != "random" and ("byz_ids" not in plan.derived or not plan.byzantine) and not plan.rewiring:
        yield "--placement has no effect unless --byz draws the attackers."
    if any(seat.attack.options.get("start", 0) >= plan.rounds for seat in plan.seats if seat.attack):
        yield "The run ends before an attack starts. Lower its start, or raise --rounds."
    if experiment.diagnostics and not experiment.eval_samples and not model_size(plan.model, plan.data.task).convex:
        yield "--diagnostics takes a backward pass per sample for a neural model. --eval-samples limits that."
    crashes = [seat.attack.options.get("round") for seat in plan.seats if seat.attack and seat.attack.name == "crash"]
    if any((options(ATTACKS, Choice("crash"))["round"].default if k is None else k) >= plan.rounds for k in crashes):
        yield "The run ends before its attackers crash. Give an earlier round, as in --attack crash:round=10."
    timed = any(values.keys() - {"loss"} for values in values_by_edge(experiment.link, plan.every_edge).values())
    if timed and experiment.transport != "zmq":
        yield f"--transport {experiment.transport} applies a link's loss, but not its delay, jitter or rate."


def _agents(ids: list[int]) -> str:
    return f"agent{'s' * (len(ids) > 1)} {listing(ids)}"
