"""What planning can know of a user's script without running it, and what cannot go with one."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent.transport.kinds import TRANSPORTS
from attacks.registry import ATTACKS
from byzmesh.algorithms.messages import Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.core import BadInput
from byzmesh.core.plugins import Choice, store
from byzmesh.core.script import Script
from byzmesh.core.timing import ENDLESS
from byzmesh.data.dataset import Task
from byzmesh.learning.models import Size
from byzmesh.rules.registry import RULES
from byzmesh.runlog.records import Data, Plan
from launcher.config.experiment import Experiment
from launcher.config.inputs import choices_for
from launcher.config.timespec import parse_churn
from launcher.planning.algorithm import declared_profile
from launcher.planning.neighbourhoods import traits
from launcher.planning.roles import passive_attacks
from launcher.planning.unused_shards import refuse_unused_shard

START_SECONDS = 3600.0
"""A script may download and prepare its data before it meets the others."""
TRIAL_ENTRIES = 1000
"""The size of the model on which a user's algorithm and compressor are tried."""
BLANK_SETTINGS = {
    "dataset": "",
    "task": "classification",
    "batch_size": 1,
    "lr": 1.0,
    "l2": 0.0,
    "eval_every": ENDLESS,
    "eval_device": "cpu",
    "checkpoint_every": 0,
}
"""In place of those that the script takes over."""
_EXPECTED = "Beside --script, give --rounds: the most that any agent's script will play."


def blank_training(script: Script) -> dict[str, Any]:
    """In place of the fields of a plan that tell of the data and the model."""
    task = Task([], 0, 1, 0, "script")
    data = Data(Choice("script"), script.name, None, "official", "", task, [], [], item_bytes=0, wanted=0)
    return {
        "data": data,
        "model": Choice("script"),
        "schedule": Choice("constant"),
        "size": Size(0, 0, 0),
        "metrics": {},
    }


def refuse_beside_script(given: Experiment) -> None:
    """Raise `BadInput` for settings that a script cannot honour."""
    transport = TRANSPORTS[given.transport]
    if transport.in_process:
        raise BadInput(
            f"A script needs a process for each agent, unlike --transport {given.transport}. Use zmq or gloo."
        )
    if transport.gpu_per_rank:
        found = f"--transport {given.transport} takes torch's default group, which a script's libraries would use too."
        raise BadInput(f"{found} Use zmq or gloo, which also run on GPUs.")
    if passive := passive_attacks(given):
        raise BadInput(
            f"What the attack {passive[0].name} hears is scored on the victims' samples, which only the script has. "
            "Use the built-in loop, which takes your own --model and --dataset."
        )
    if given.partition == "site":
        raise BadInput(
            "--partition site reads the data before the run, and a script's is its own. Pick a site by mesh.id."
        )
    if (profile := declared_profile(given)) and not profile.steps:
        raise _needs_gradients(given.algorithm)
    if given.most_rounds == ENDLESS and (cause := _needs_rounds(given)):
        raise BadInput(f"{cause} needs the number of rounds before the run. {_EXPECTED}")
    plugins = [each for key in ("rule", "attack", "algorithm") for each in choices_for(given, key) if each.code]
    if given.most_rounds != ENDLESS and not (_needs_rounds(given) or plugins):
        raise BadInput("--rounds belongs to the built-in loop, and a script decides when it ends. Leave it out.")
    for attack in choices_for(given, "attack") if given.attackers else ():
        _refuse_attack(given, attack)


def checked_script_plan(plan: Plan) -> Plan:
    """Refuse what only the drawn plan shows. An agent whose script could never go on is not sent away."""
    assert plan.script
    refuse_unused_shard(plan.script)
    if not plan.profile.steps:
        raise _needs_gradients(plan.algorithm.name)
    if (plan.settings.workers or len(plan.present)) < len(plan.present):
        raise BadInput(
            f"Each of the {len(plan.present)} agents runs the script in a process of its own. Leave --workers out, "
            "and under torchrun start a rank for each agent."
        )
    scheduled = {n for n, _ in map(parse_churn, plan.settings.churn)}
    for absence in plan.absences:
        if absence.join >= plan.rounds and absence.agent in scheduled:
            found = f"A script waits while it is away, and under this --churn agent {absence.agent} never comes back."
            raise BadInput(f"{found} Give it a join, or let its script end.")
    return replace(plan, absences=[each for each in plan.absences if each.join < plan.rounds])


def on_the_script(plan: Plan, follows: bool) -> Iterator[str]:
    """What the user should know before it starts."""
    assert plan.script
    if not any(b"byzmesh" in source for source in store.sources(plan.script.code).values()):
        yield f"{plan.script.name} does not import byzmesh. This run fails unless it calls byzmesh.join()."
    if follows and 0 in plan.byzantine:
        log = Path("agents", str(plan.honest[0]), "log")
        yield f"Agent 0 attacks, so what it prints says little. An honest agent prints to {log} in the run folder."


def _needs_rounds(given: Experiment) -> str:
    """What does, if anything."""
    if given.rewire:
        return "--rewire"
    if any(n is None for n, _ in map(parse_churn, given.churn)):
        return "Churn by chance"
    by_total = [rule for rule in choices_for(given, "rule") if hasattr(RULES.of(rule), "by_total")]
    return f"The rule {by_total[0].name}" if by_total else ""


def _refuse_attack(given: Experiment, attack: Choice) -> None:
    """What a user's attack asks of `ctx.train` shows only at `shard`, which refuses it in the same way."""
    if traits(attack).on_wire and not given.round_timeout:
        found = f"The attack {attack.name} may hold its victims up, and they wait a day for a script that is busy."
        raise BadInput(f"{found} Give a --round-timeout that is longer than any pause of your script.")
    if not traits(attack).trains:
        return
    if given.holders == "honest":
        raise BadInput(f"The attack {attack.name} trains, so it needs a shard. Use --holders all or iid-attackers.")
    if ATTACKS.is_plugin(attack.name):
        return
    if attack.options.get("start") or attack.options.get("stop") is not None:
        raise BadInput(f"The attack {attack.name} changes a script's shard once, so it takes no start or stop.")
    if attack.options.get("quiet"):
        raise BadInput(
            f"With quiet, the attack {attack.name} needs gradients, which a script does not give. Leave it out."
        )


def _suits_a_script(profile: Profile) -> bool:
    return profile.steps and not (profile.server or profile.pooled)


def _needs_gradients(algorithm: str) -> BadInput:
    steppers = [name for name, function in ALGORITHMS.functions.items() if _suits_a_script(Profile.of(function))]
    found = f"The algorithm {algorithm} does not train by agent.step(), which is all that a script offers."
    return BadInput(f"{found} Use {' or '.join(sorted(steppers))}, or one of your own.")
