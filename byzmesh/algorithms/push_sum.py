from collections.abc import Iterator

from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.guarantees import Circumstances, caveats, fits, needs_lock_step
from byzmesh.algorithms.messages import Field, Profile
from byzmesh.core import Share, namespace

LEAST_WEIGHT = 1e-300
RESTORE = 0.05


def _loses_mass(run: Circumstances) -> bool:
    return run.b > 0 or run.attacked or run.lossy or run.churn


def _options(run: Circumstances) -> dict[str, float]:
    return {"restore": RESTORE} if _loses_mass(run) else {}


def _caveats(run: Circumstances) -> Iterator[str]:
    if _loses_mass(run) and not run.options["restore"]:
        yield f"push-sum does not conserve its mass with {run.leaks}. With restore=0, ω can drain until it diverges."


@needs_lock_step
@fits(_options)
@caveats(_caveats)
@Profile([Field("mass", "float64", [1], mass=True), Field("model")], steps=False, mixes=False, gives_weights=True)
def push_sum(agent: Agent, *, restore: Share = 0.0) -> Round:
    """For directed graphs. Send z = x − α·g/ω and p = ω/(out-degree + 1); then ω ← Σ p, and x ← rule(z) under p/Σp.

    Assran, Loizou, Ballas and Rabbat, 2019. The weight ω starts at 1, and p is called a mass. A missing mass is
    replaced by the last one from that neighbour. Each received mass is capped at the (b + 1)-th largest, since a forged
    one could take all the weight.

    The cap, attackers, lossy links and churn all change Σω. The update is therefore ω ← (1 − restore)·Σ p + restore,
    and a run with any of them takes restore = 0.05 by default.

    Paper: “Stochastic Gradient Push for Distributed Deep Learning”, arXiv:1811.10792.
    """
    weight, last_heard = agent.state.get("weight", 1.0), agent.state.setdefault("masses", {})
    g, share = agent.gradient(), weight / (agent.out_degree + 1)
    mass = namespace(g).asarray([share], dtype=namespace(g).float64, device=g.device)
    inbox = yield {"mass": mass, "model": agent.model - g * (agent.lr / weight)}
    for m, (heard,), valid in zip(inbox.senders, inbox["mass"].tolist(), inbox.valid, strict=True):
        if valid:
            last_heard[m] = heard
    masses = [last_heard.get(m, share) for m in inbox.senders]
    cap = sorted(masses, reverse=True)[inbox.b] if inbox.b < len(masses) else share
    masses = [min(each, cap) for each in masses]
    total = max(share + sum(masses), LEAST_WEIGHT)
    agent.state["weight"] = (1 - restore) * total + restore
    agent.model = inbox.aggregate("model", [each / total for each in masses])
