"""What cannot work, and what the user should know before trusting a result."""

from __future__ import annotations

from collections.abc import Iterator

from agent.catalogue import PARTITIONS, TOPOLOGIES
from agent.errors import BadInput
from launcher.addresses import check_listenable, is_loopback
from launcher.components import choose, options
from launcher.experiment import Experiment
from launcher.linkspec import values_by_edge
from launcher.planning.network import traits
from runlog.describe import listing
from runlog.plan import Plan


def refuse_impossible(experiment: Experiment, plan: Plan) -> None:
    values_by_edge(experiment.link, plan.edges)
    if experiment.transport == "zmq":
        check_listenable(experiment.listen)
        return
    for seat in plan.seats:
        if seat.attack and traits(seat.attack).on_wire:
            raise BadInput(
                f"The attack {seat.attack.name} breaks the protocol, and --transport {experiment.transport} "
                "carries only forged values. Use --transport zmq."
            )


def warnings(experiment: Experiment, plan: Plan) -> Iterator[str]:
    yield from _exposed(experiment, plan)
    yield from _without_effect(experiment, plan)
    held = {c for n in plan.honest for c, count in enumerate(plan.seats[n].class_counts) if count}
    if untested := [plan.data.class_names[c] for c in sorted(held) if not plan.data.test_counts[c]]:
        yield f"The test set lacks class {untested[0]!r}, so generalization_error and label_shift are undefined."
    if experiment.transport == "zmq" and not experiment.encrypt and not is_loopback(experiment.listen):
        yield "Links leave loopback unencrypted: anyone on the network can read their secrets and models."


def _exposed(experiment: Experiment, plan: Plan) -> Iterator[str]:
    if experiment.rule == "none":
        return
    seats = [plan.seats[n] for n in plan.honest]
    hostile = {seat.id: sum(plan.seats[m].role == "byzantine" for m in seat.weights) for seat in seats}
    if ids := [seat.id for seat in seats if 2 * hostile[seat.id] >= len(seat.weights) + 1]:
        yield f"Half or more of the closed neighbourhood is Byzantine for {_agents(ids)}. No rule protects those."
    if experiment.rule == "mean":
        return
    if ids := [seat.id for seat in seats if hostile[seat.id] > seat.tolerance]:
        yield f"Byzantine neighbours exceed the tolerance b for {_agents(ids)}. Raise --tolerance."
    if ids := [seat.id for seat in seats if seat.tolerance and len(seat.weights) <= 2 * seat.tolerance]:
        yield f"The degree is at most 2b for {_agents(ids)}: too few neighbours for a rule's usual guarantee."


def _without_effect(experiment: Experiment, plan: Plan) -> Iterator[str]:
    fields = Experiment.model_fields
    if not plan.byzantine and experiment.attack != fields["attack"].default:
        yield "--attack has no effect without Byzantine agents. Add --byz."
    for key, catalogue, text in (
        ("p", TOPOLOGIES, experiment.topology),
        ("beta", PARTITIONS, experiment.partition),
    ):
        if getattr(experiment, key) != fields[key].default and key not in options(
            catalogue, choose(catalogue, text).name
        ):
            yield f"--{key} has no effect on the {catalogue.kind} {text}."
    timed = any(values.keys() - {"loss"} for values in values_by_edge(experiment.link, plan.edges).values())
    if timed and experiment.transport != "zmq":
        yield f"--transport {experiment.transport} applies a link's loss, but not its delay, jitter or rate."


def _agents(ids: list[int]) -> str:
    return f"agent{'s' * (len(ids) > 1)} {listing(ids)}"
