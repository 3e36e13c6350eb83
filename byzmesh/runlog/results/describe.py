"""A run in words, the same for the terminal and for the report."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from byzmesh.core.mixing import Mixing
from byzmesh.core.provenance import Provenance
from byzmesh.core.settings import Settings
from byzmesh.core.timing import ENDLESS
from byzmesh.data.dataset import Task
from byzmesh.privacy.config import Privacy
from byzmesh.runlog.records import Plan
from byzmesh.runlog.records.metrics import Facts
from byzmesh.runlog.results.paths import without_folders

FAULTS = ("missed", "lost", "rejected")


def listing(ids: Iterable[object], most: int = 12) -> str:
    """The first few items joined by commas, and how many more there are."""
    items = list(map(str, ids))
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def setup(plan: Plan) -> dict[str, str]:
    """The experiment in a line per topic, such as the graph, the attackers and the data."""
    settings = plan.settings
    judges = plan.honest if plan.server is None else [plan.server]
    rule = f"{settings.rule}, tolerance b = {span([plan.agents[n].tolerance for n in judges])}"
    named = plan.names and not all(name.isdigit() for name in plan.names[: settings.agents])
    workers = [f"{settings.workers} worker(s)"] if settings.workers else []
    lines = {
        "graph": _graph(plan),
        **({"names": listing(f"{n} is {name}" for n, name in enumerate(plan.names))} if named else {}),
        "attackers": _attackers(plan) if plan.byzantine else "none",
        **({"listening": _listening(plan)} if plan.listeners else {}),
        "algorithm": f"{settings.algorithm}, sending {_messages(plan)}",
        **({"local": listing(plan.local or settings.local)} if settings.local else {}),
        "rule": rule if plan.profile.aggregates else "not used by this algorithm",
        **(_script(plan) if plan.script else _built_in_loop(plan)),
        "transport": ", ".join([settings.transport, *workers, *["encrypted"] * settings.encrypt, *settings.link]),
        **({"time": timing} if (timing := _timing(plan)) else {}),
        **({"churn": _churn(plan)} if settings.churn else {}),
        **({"stored": _stored(plan)} if plan.code_files or plan.withheld else {}),
    }
    return {topic: without_folders(line, settings) for topic, line in lines.items()}


def made_with(provenances: Iterable[Provenance | None]) -> str:
    """A sentence that names each of them once."""
    names = dict.fromkeys(str(each or "an earlier byzmesh") for each in provenances)
    return f"Made with {'; and with '.join(names or ['an earlier byzmesh'])}."


def length(settings: Settings) -> str:
    """How long a run is, by its rounds or by the clock."""
    if not settings.duration:
        return f"{settings.rounds:,} rounds"
    return f"{settings.duration:,g} s" + f" or {settings.rounds:,} rounds" * (settings.rounds < ENDLESS)


def sentences(plan: Plan) -> list[str]:
    """The lines of `setup` as one paragraph, for a study's page."""
    return [" ".join(f"{name.capitalize()}: {text}." for name, text in setup(plan).items())]


def faults(summary: Facts) -> list[Facts]:
    """One row per sender that honest agents missed, lost or refused, with their counts summed."""
    honest = [agent for agent in summary["agents"] if agent["role"] != "byzantine"]
    senders = {sender for agent in honest for kind in FAULTS for sender in agent[kind]}
    return [
        {"sender": int(m), "role": summary["agents"][int(m)]["role"]}
        | {kind: sum(agent[kind].get(m, 0) for agent in honest) for kind in FAULTS}
        | {"reasons": why(sum((Counter(agent["reasons"][m]) for agent in honest if m in agent["reasons"]), Counter()))}
        for m in sorted(senders, key=int)
    ]


def distrust(summary: Facts) -> str:
    """Empty if the rule reports no weights."""
    if not (trust := summary["trust"]):
        return ""
    by_role = {"attackers'": trust["byzantine_distrusted"], "honest": trust["honest_distrusted"]}
    shares = [f"{share:.1%} of the {whose} messages" for whose, share in by_role.items() if share is not None]
    wrongly = "" if trust["wrongly"] is None else f" {trust['wrongly']:.1%} of its distrust fell on honest agents."
    return f"The rule distrusted {' and '.join(shares)}.{wrongly}"


def reach(summary: Facts) -> str:
    """Empty in lock-step, and without attackers."""
    share = summary["attackers_used"]
    return "" if share is None else f"The attackers' messages were used in {share:.1%} of their victims' rounds."


def pace_rows(summary: Facts) -> list[Facts]:
    """A row per honest agent: its steps, its waiting, and the ages of what it used."""
    return [
        {
            "agent": agent["id"],
            "steps": f"{agent['steps']:,}",
            "skipped": f"{agent['skipped']:,}",
            "away": f"{agent['away']:,}",
            "waiting (s)": f"{agent['wait_seconds']:,.2f}",
            "mean age": "n/a" if agent["mean_age"] is None else f"{agent['mean_age']:,.2f}",
            "oldest": f"{agent['oldest']:,}",
        }
        for agent in summary["agents"]
        if agent["role"] == "honest"
    ]


def listeners(plan: Plan) -> str:
    """Those with a passive attack, as the subject of a sentence."""
    if plan.server is not None:
        return "the server"
    return agents_named(list(plan.listeners))


def why(reasons: dict[str, int]) -> str:
    """The reasons for refused messages, each with its count."""
    return ", ".join(f"{reason} {count:,}" for reason, count in sorted(reasons.items()))


def weighing(mixing: Mixing, weights: object) -> str:
    """How agents weigh their neighbours, as the rest of a list. Empty for the usual Metropolis weights."""
    if mixing.sampling:
        return (
            f", {mixing.sampling.peers} drawn in each round" if mixing.sampling.peers else ", one heard in each round"
        )
    return "" if weights == "metropolis" else f", weights {weights}"


def _graph(plan: Plan) -> str:
    settings = plan.settings
    if plan.profile.pooled:
        return f"none: one model on the shards of the {len(plan.honest)} honest agents"
    if plan.server is not None:
        drawn = f", {settings.peers} drawn in each round" if settings.peers else ""
        return f"none: {settings.agents} clients{drawn}, and a server with the id {plan.server}"
    degrees = span([len(plan.agents[n].weights) for n in plan.honest])
    topology = settings.topology + (f" (p = {settings.p})" if settings.topology in ("er", "directed-er") else "")
    mixing = weighing(plan.mixing, settings.weights if plan.profile.mixes else "metropolis")
    redrawn = f"; redrawn every {plan.rewiring.every:,} round(s)" if plan.rewiring else ""
    return (
        f"{topology}, {len(plan.agents)} agents, {len(plan.edges)} {'one-way ' * plan.directed}edges, "
        f"honest {'in-' * plan.directed}degree {degrees}{mixing}, λ = {plan.spectral_gap:.3f}{redrawn}"
    )


def _built_in_loop(plan: Plan) -> dict[str, str]:
    settings = plan.settings
    sites = [(agent.id, agent.site) for agent in plan.agents if agent.site is not None]
    schedule = "the optimizer's scheduler" if plan.wiring.scheduler else settings.schedule
    return {
        "data": f"{plan.data.name}, {settings.split} split, {_partition(settings)}, {_shards(plan)}",
        **({"sites": listing(f"{n} is {plan.data.site_names[site]}" for n, site in sites)} if sites else {}),
        "task": _task(plan),
        "training": f"{settings.model}, {settings.optimizer}, {length(settings)}, batch {settings.batch_size}, "
        f"lr {settings.lr:g} ({schedule}), l2 {settings.l2:g}, seed {plan.seed}" + _extras(settings) + _in_eval(plan),
        **({"privacy": _privacy(plan.privacy)} if plan.privacy else {}),
    }


def _privacy(privacy: Privacy) -> str:
    least, most = min(privacy.noises.values()), max(privacy.noises.values())
    noise = f"noise σ = {least:g}" + f" to {most:g}" * (most > least)
    aim = f" for ε = {privacy.epsilon:g}" if privacy.epsilon else ""
    source = "drawn in secret" if privacy.secret else "drawn from the seed"
    return f"{noise}{aim}, δ = {privacy.delta:g}, clip {privacy.clip:g}, {privacy.accountant} accountant, {source}"


def _script(plan: Plan) -> dict[str, str]:
    """Its shards are known only once it has run."""
    settings = plan.settings
    is_dealt = any(plan.agents[n].samples for n in plan.honest)
    return {
        "script": f"{plan.script}, seed {plan.seed}" + _extras(settings),
        "data": ", ".join(["the script's own", _partition(settings), *[_shards(plan)] * is_dealt]),
    }


def _partition(settings: Settings) -> str:
    return settings.partition + (f" (β = {settings.beta:g})" if "dirichlet" in settings.partition else "")


def _shards(plan: Plan) -> str:
    return f"{span([plan.agents[n].samples for n in plan.honest])} samples per honest agent"


def _stored(plan: Plan) -> str:
    """Every file is named, since any of them may hold a password or a token."""
    parts = [f"in the run folder: {', '.join(plan.code_files)}"] if plan.code_files else []
    if plan.withheld:
        parts.append(
            f"with samples, only in your cache: {', '.join(each.rpartition('-')[0] for each in plan.withheld)}"
        )
    return "; ".join(parts)


def _messages(plan: Plan) -> str:
    if plan.profile.silent:
        return "nothing"
    exchanges = len(plan.profile.exchanges)
    fields = ", ".join(field.name for field in plan.profile.fields)
    return fields + f" in {exchanges} exchanges" * (exchanges > 1) + _compressed(plan)


def _compressed(plan: Plan) -> str:
    if plan.compression is None:
        return ""
    has_gamma = plan.profile.aggregates and not plan.script  # a script's hangs on the size of its model
    return f", compressed by {plan.settings.compress}" + f" (γ = {plan.compression.gamma:.3g})" * has_gamma


def _timing(plan: Plan) -> str:
    settings = plan.settings
    if settings.sync == "full" and not (settings.compute or settings.duration or plan.simulated):
        return ""
    steps = [f"steps of {'; '.join(settings.compute)}"] * bool(settings.compute)
    if plan.simulated and (settings.duration or settings.sync != "full"):
        steps.append("1 ms for a step that has no time of its own")
    points = [f"evaluated every {settings.eval_interval:,g} s"] if settings.duration else []
    return ", ".join([f"sync {settings.sync}", *steps, *points, f"{plan.clock} seconds"])


def _churn(plan: Plan) -> str:
    absences = [each for each in plan.absences if each.leave < plan.rounds]
    return f"{'; '.join(plan.settings.churn)} ({len(absences):,} absence{'s' * (len(absences) != 1)})"


def _task(plan: Plan) -> str:
    task = plan.data.task
    loss = f" under the loss {plan.loss}" if plan.loss else ""
    outputs = f"{task.classes:,} output{'s' * (task.classes > 1)}"
    scaled = ["features"] if plan.data.encoding and plan.data.encoding.means else []
    scaled += ["targets"] if task.units else []
    standardized = f", standardized {' and '.join(scaled)}" if scaled else ""
    ignored = listing(map(partial(_target, plan), plan.wiring.ignored))
    return f"{task.name}{loss}, {outputs}, {_samples(task)}{standardized}" + f", without the target {ignored}" * bool(
        ignored
    )


def _target(plan: Plan, value: float) -> str:
    return plan.data.class_names[int(value)] if plan.data.task.name == "classification" else f"{value:g}"


def _samples(task: Task) -> str:
    if task.collated:
        return "batches from a collate_fn"
    inputs = ", ".join(f"{each.name}: {each.dtype} {tuple(each.shape)}" for each in task.inputs)
    return f"the inputs {inputs}" if inputs else f"{task.dtype} samples of the shape {tuple(task.shape)}"


def _extras(settings: Settings) -> str:
    extras = {
        f"momentum {settings.momentum:g}": settings.momentum,
        f"gradients clipped to {settings.clip_norm}": settings.clip_norm,
        f"{settings.local_steps} local steps": settings.local_steps > 1,
        f"starting from {settings.init}": isinstance(settings.init, Path),
        f"init {settings.init}": isinstance(settings.init, float),
        f"validation {settings.validation:g}": settings.validation,
        "crop and flip": settings.augment,
        "bfloat16 autocast": settings.amp,
        f"on {settings.device}": settings.device != "cpu",
        f"evaluated on at most {settings.eval_samples} samples per set": settings.eval_samples,
    }
    return "".join(f", {text}" for text, shown in extras.items() if shown)


def _in_eval(plan: Plan) -> str:
    held = set(plan.wiring.in_eval)
    outermost = [name for name in plan.wiring.in_eval if name.rpartition(".")[0] not in held]
    return f", with the layers {listing(outermost, most=4)} kept in eval()" if outermost else ""


def agents_named(ids: list[int]) -> str:
    """As in `agent 3` or `agents 0, 4`."""
    return f"agent{'s' * (len(ids) > 1)} {listing(ids)}"


def _attackers(plan: Plan) -> str:
    by_attack: dict[str, list[int]] = {}
    for n in plan.byzantine:
        by_attack.setdefault(str(plan.agents[n].attack), []).append(n)
    taps = sum(len(agent.tapped) for agent in plan.agents)
    attacks = "; ".join(f"{agents_named(ids)}: {attack}" for attack, ids in by_attack.items())
    return f"{attacks} ({plan.settings.knowledge}, {taps} tap{'s' * (taps != 1)})"


def _listening(plan: Plan) -> str:
    by_attack: dict[str, list[object]] = {}
    for n, listening in plan.listeners.items():
        by_attack.setdefault(str(listening.attack), []).append("the server" if n == plan.server else n)
    attacks = "; ".join(f"{listing(ids)}: {attack}" for attack, ids in by_attack.items())
    recovered = sorted({m for each in plan.listeners.values() for m in each.recovers})
    return f"{attacks} (otherwise honest)" + (
        f", recovering the gradients of {listing(recovered)}" if recovered else ""
    )


def span(values: list[int]) -> str:
    """The range of the values, as in `3 to 7`, or the one value that they share."""
    return f"{min(values):,}" if min(values) == max(values) else f"{min(values):,} to {max(values):,}"
