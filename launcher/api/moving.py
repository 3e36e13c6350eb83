"""Let a resumed run go on on other devices, or with other workers."""

from dataclasses import replace
from typing import Any

from agent.transport.kinds import TRANSPORTS
from byzmesh.core import BadInput
from byzmesh.runlog.records import Plan
from launcher.config.experiment import Experiment
from launcher.config.inputs import provenance_of
from launcher.engines import torchrun
from launcher.planning.worker_assignment import refuse_workers


def moved(plan: Plan, **given: Any) -> Plan:
    """With those of `device`, `eval_device`, `workers` and `transport` that are not None. They may be `auto`."""
    given = {key: value for key, value in given.items() if value is not None}
    changes = Experiment(**given).model_dump(include=set(given))
    torchrun.refuse_other_workers(changes.get("workers"))
    device, before = changes.get("device", plan.settings.device), plan.settings.transport
    if device == "cpu" and TRANSPORTS[before].gpu_per_rank:
        changes.setdefault("transport", "gloo")
    transport = changes.get("transport", before)
    # What else a plan has drawn or refused depends on whether its transport is one of these two, and not on which.
    if transport != before and not (TRANSPORTS[transport].ranked and TRANSPORTS[before].ranked):
        raise BadInput(f"A run can change only between gloo and nccl, not from {before} to {transport}. Leave it out.")
    if device == "cpu" and TRANSPORTS[transport].gpu_per_rank:
        raise BadInput(f"{transport} runs only between GPUs. Add --device cuda, or use --transport gloo.")
    derived = [key for key in plan.derived if key not in changes]
    if "eval_device" in changes and changes["eval_device"] is None:
        derived.append("eval_device")
    if "eval_device" in derived:
        changes["eval_device"] = device
    refuse_workers(plan := replace(plan.with_settings(**changes), derived=derived))
    return plan


def with_remarks(plan: Plan, before: Plan, k: int) -> Plan:
    """With warnings of what a move from round k on has changed. They stay in the run's summary."""
    new, old, remarks = plan.settings, before.settings, []
    if new.transport != old.transport:
        remarks.append(f"From round {k:,} on, this run uses the transport {new.transport} in place of {old.transport}.")
    if k and (new.device == "cpu") != (old.device == "cpu"):
        remarks.append(
            f"From round {k:,} on, this run computes on {new.device} in place of {old.device}. They round differently, "
            "so neither an unbroken run nor a replay has its bits."
        )
    return replace(plan, warnings=list(dict.fromkeys([*plan.warnings, *remarks])))


def with_provenance(plan: Plan, k: int) -> Plan:
    """With what makes the rounds from k on. What made the earlier ones stays, and is None if it was not recorded."""
    now, earlier = provenance_of(plan.settings), (plan.made_with or [None]) if k else []
    return replace(plan, made_with=earlier if now in earlier[-1:] else [*earlier, now])
