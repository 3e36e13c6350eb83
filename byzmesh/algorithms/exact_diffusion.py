from collections.abc import Iterator

from byzmesh.algorithms.agent import Agent, Round, over_blocks
from byzmesh.algorithms.guarantees import Circumstances, caveats, fits, needs_lock_step, tolerates_lag
from byzmesh.algorithms.messages import Profile
from byzmesh.core import BadInput, keeps_a_vector


def _options(run: Circumstances) -> dict[str, float]:
    if run.b and "rule" in run.derived:
        raise BadInput(
            "exact-diffusion has no default rule under attack, since its correction keeps every error of a rule for "
            "good. Name a --rule to try one, or use --algorithm dsgd."
        )
    may_be_unstable = "lr" in run.derived and not (run.symmetric or run.in_turns)
    if may_be_unstable and run.is_unstable(lambda each: (1 + each, (1 + each) / 2)):
        raise BadInput(
            "With these weights exact-diffusion drives the agents apart. Use --algorithm push-sum, or a --topology "
            "whose links work both ways. To run it all the same, give --lr."
        )
    return {}


def _caveats(run: Circumstances) -> Iterator[str]:
    if run.leaks:
        yield f"exact-diffusion is not exact with {run.leaks}: an error in the correction stays for good."
    if run.changing or not run.symmetric:
        yield "exact-diffusion needs one symmetric mixing matrix for all rounds. On this graph it may diverge."
    elif not run.options["lazy"] and (least := min(each.real for each in run.eigenvalues())) <= -1 / 3 + 1e-9:
        yield f"lazy=false may diverge: it needs all eigenvalues of the weights above −1/3, and one is {least:.3f}."


@over_blocks
@needs_lock_step
@fits(_options)
@caveats(_caveats)
@tolerates_lag(lambda lazy: 0.001)  # only the objective's curvature damps the correction
@Profile(steps=False)
@keeps_a_vector
def exact_diffusion(agent: Agent, *, lazy: bool = True) -> Round:
    """Adapt, correct, combine: ψ = x − α·g, φ = ψ + c, x ← (φ + rule(φ))/2, c ← x − ψ. With lazy=false, x ← rule(φ).

    Yuan, Ying, Zhao and Sayed, 2019. With lazy=false it is the D² of Tang, Lian, Yan, Zhang and Liu, 2018.

    Papers: “Exact Diffusion for Distributed Optimization and Learning – Part I: Algorithm Development”,
    arXiv:1702.05122; “D²: Decentralized Training over Decentralized Data”, arXiv:1803.07068.
    """
    g = agent.gradient()
    adapted = agent.model - g * agent.lr
    corrected = adapted + agent.state.get("correction", 0)
    inbox = yield {"model": corrected}
    combined = inbox.aggregate("model")
    agent.model = combined = (corrected + combined) / 2 if lazy else combined
    agent.state["correction"] = correction = combined - adapted
    correction[..., agent.parameters :] = 0
