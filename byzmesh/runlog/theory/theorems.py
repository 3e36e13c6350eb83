"""The theorems' conditions and scaling terms, from what was measured."""

import math
from collections.abc import Sequence

import numpy as np

from byzmesh.core.mixing import spectral_gap
from byzmesh.learning.schedules import ScheduleContext
from byzmesh.learning.schedules.registry import SCHEDULES
from byzmesh.runlog.records import Plan
from byzmesh.runlog.records.metrics import Evaluation, Facts
from byzmesh.runlog.theory.virtual_weights import chi_squared, group_mixes, jensen_shannon, virtual_matrix

QUANTITIES = {
    "sigma2": ("σ²", "the noise of one sample's gradient at the average model, for the noisiest agent"),
    "delta2": ("δ²", "how much the agents' gradients differ there"),
    "rho": ("ρ̂", "how far the rule strayed from its virtual weights, in the worst evaluated round; ρ is at least this"),
    "chi2": ("χ²", "how far the virtual weights are from doubly stochastic"),
    "lambda": ("λ", "how fast the virtual weights mix"),
    "initial_distance": ("‖x⁰ − x*‖²", "from the start to the minimizer of the objective"),
    "optimization_error": ("optimization error", "the objective at the average model, above its minimum"),
    "mu": ("μ", "strong convexity: l2"),
    "smoothness": ("L", "smoothness: l2 + max‖a‖²/2"),
}
TERMS = {
    "initialization": "‖x⁰ − x*‖²/(μNZ)",
    "noise": "σ²/(μNZ)",
    "heterogeneity": "δ²/(μNZ)",
    "byzantine": "(4ρ̂²N + χ²)(σ² + δ²)",
}


def diagnose(plan: Plan, evaluations: Sequence[Evaluation]) -> Facts | None:
    """At the last evaluated round, except that ρ̂ is the largest of any."""
    measured = [each.theory for each in evaluations if each.theory]
    if not measured:
        return None
    last, agents = measured[-1], list(measured[-1].own)
    sizes = {n: plan.agents[n].samples for n in agents}
    values: Facts = {
        **last.overall,
        **({} if "largest_step" in last.overall else of_the_components(plan, agents)),  # older runs did not cache them
        "rho": max((rho for each in measured if (rho := each.overall["rho"]) is not None), default=None),
        "mu": plan.settings.l2 if plan.is_convex else None,
    }
    mixes = group_mixes(plan)
    average = np.mean([mixes[n] for n in agents], axis=0)
    own = {n: {"id": n, "phi": jensen_shannon(mixes[n], average), **last.own[n]} for n in agents}
    mu, sigma2 = values["mu"], values["sigma2"]
    shared = _over_samples(mu, sum(sizes.values()), values["initial_distance"], sigma2, values["delta2"])
    alone = [
        {"id": n, **_over_samples(mu, sizes[n], own[n]["initial_distance"], sigma2), "phi": own[n]["phi"]}
        for n in agents
    ]
    with_attackers = shared | {"byzantine": _byzantine_term(values, len(agents))}
    return {
        **{name: values[name] for name in QUANTITIES},
        "conditions": _conditions(plan, values, list(sizes.values())),
        "scaling_terms": {"theorem_3": shared, "theorem_6": with_attackers, "theorem_7": alone},
        "agents": list(own.values()),
    }


def of_the_components(plan: Plan, agents: Sequence[int]) -> dict[str, float]:
    """What takes the rule's and the schedule's code. It is cached with the metrics, so that a report runs none."""
    matrix, settings = virtual_matrix(plan, agents), plan.settings
    schedule, ctx = SCHEDULES.bind(plan.schedule), ScheduleContext(settings.lr, settings.l2, plan.rounds)
    step = math.nan if plan.wiring.scheduler else max(schedule(k, ctx) for k in range(min(plan.rounds, 100_000)))
    return {"chi2": chi_squared(matrix), "lambda": spectral_gap(matrix), "largest_step": step}


def _over_samples(mu: float | None, samples: int, *quantities: float | None) -> Facts:
    terms = [quantity / (mu * samples) if mu and quantity is not None else None for quantity in quantities]
    return dict(zip(TERMS, terms, strict=False))


def _byzantine_term(values: Facts, count: int) -> float | None:
    if None in (values["rho"], values["sigma2"], values["delta2"]):
        return None
    return float((4 * values["rho"] ** 2 * count + values["chi2"]) * (values["sigma2"] + values["delta2"]))


def _conditions(plan: Plan, values: Facts, sizes: list[int]) -> list[Facts]:
    settings, rho, smoothness = plan.settings, values["rho"], values["smoothness"]
    limit = values["lambda"] / (8 * math.sqrt(len(sizes)))
    step = math.inf if values["largest_step"] is None else values["largest_step"]
    rho_detail = "ρ̂ was not measured" if rho is None else f"ρ̂ = {rho:.3g} against {max(limit, 0):.3g}"
    against = f" against {1 / (2 * smoothness):.3g}" if smoothness else ", and L is unknown"
    is_large = smoothness is not None and step > 1 / (2 * smoothness)
    steps = (False, "the scheduler sets α") if plan.wiring.scheduler else (is_large, f"α reaches {step:.3g}{against}")
    checks = {
        "ρ < λ/(8√N)": (rho is not None and rho >= limit, rho_detail),
        "α ≤ 1/(2L)": steps,
        "batch 1": (settings.batch_size != 1, f"batch {settings.batch_size}"),
        "equal Z": (min(sizes) != max(sizes), f"shards of {min(sizes):,} to {max(sizes):,} samples"),
        "strongly convex": (not values["mu"], f"{plan.model.name} with l2 = {settings.l2:g}"),
    }
    return [
        {"condition": name, "verdict": "violated" if violated else "not refuted", "detail": detail}
        for name, (violated, detail) in checks.items()
    ]
