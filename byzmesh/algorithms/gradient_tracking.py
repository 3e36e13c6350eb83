from collections.abc import Iterator

from byzmesh.algorithms.agent import Agent, Round, over_blocks
from byzmesh.algorithms.guarantees import Circumstances, caveats, fits, needs_lock_step
from byzmesh.algorithms.messages import Field, Profile
from byzmesh.core import BadInput, Share, keeps_a_vector


def _needs_small_steps(run: Circumstances) -> bool:
    """Whether disagreement grows where the step size times the curvature is 1/2, as it does on a directed cycle."""
    if run.symmetric or run.in_turns:
        return False
    kept = 1 - run.options["leak"]
    return run.is_unstable(lambda each: ((0.5 + kept) * each, kept * each * (each - 0.5)))


def _options(run: Circumstances) -> dict[str, float]:
    if run.b and "rule" in run.derived and not run.options["leak"]:
        raise BadInput(
            "gradient-tracking has no default rule under attack, since its tracker keeps every error of a rule for "
            "good. Let those fade with --algorithm gradient-tracking:leak=0.3, or name a --rule."
        )
    if "lr" in run.derived and _needs_small_steps(run):
        raise BadInput(
            "On these one-way links gradient-tracking diverges at the usual step size. Give a far smaller --lr, "
            "or use --algorithm push-sum."
        )
    return {}


def _caveats(run: Circumstances) -> Iterator[str]:
    if run.leaks:
        lasting = "only fades by the leak" if run.options["leak"] else "stays for good. Its option leak lets that fade"
        yield f"gradient-tracking is not exact with {run.leaks}: an error in the tracker {lasting}."
    if _needs_small_steps(run):
        yield "On these one-way links gradient-tracking drives the agents apart, unless its steps are very small."
    if run.sampled or not run.balanced:
        yield "gradient-tracking needs weights that are doubly stochastic in every round. With these it may not learn."


@over_blocks
@needs_lock_step
@fits(_options)
@caveats(_caveats)
@Profile([Field("model"), Field("tracker")], steps=False, combines_other_fields=True)
@keeps_a_vector
def gradient_tracking(agent: Agent, *, leak: Share = 0.0) -> Round:
    """Step along y = g + c, which tracks the agents' mean gradient: x ← rule(x − α·y), c ← (1 − leak)·(rule(y) − g).

    Pu and Nedić, 2021. Under the rule mean, the agents' corrections c always sum to 0, which makes the limit exact.
    With a leak, errors in c fade, but the limit is not exact.

    Paper: “Distributed Stochastic Gradient Tracking Methods”, arXiv:1805.11454.
    """
    g = agent.gradient()
    y = g + agent.state.get("correction", 0)
    inbox = yield {"model": agent.model - y * agent.lr, "tracker": y}
    agent.model = inbox.aggregate("model")
    agent.state["correction"] = (inbox.aggregate("tracker") - g) * (1 - leak)
