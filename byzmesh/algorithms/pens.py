import math
from collections.abc import Iterator

from byzmesh.algorithms.agent import Agent, Round
from byzmesh.algorithms.guarantees import Circumstances, caveats, fits
from byzmesh.algorithms.messages import Exchange, Field, Profile
from byzmesh.core import Count, zeros

_WISHES = Exchange(["wish"], addressed=True, wishes=["wish"])
_ANSWERS = Exchange(["model"], addressed=True, answers=0, holds_model=True)


def _options(run: Circumstances) -> dict[str, float]:
    return {"peers": 2 * run.b} if run.attacked and 2 * run.b > run.options["peers"] else {}


def _caveats(run: Circumstances) -> Iterator[str]:
    if run.attacked and run.b > run.options["peers"] // 2:
        peers = run.options["peers"]
        yield f"With peers={peers}, a rule withstands {peers // 2} attacker(s), but an agent may choose more of them."


@fits(_options)
@caveats(_caveats)
@Profile([Field("model"), Field("wish", shape=[1])], mixes=False, exchanges=[_WISHES, _ANSWERS])
def pens(agent: Agent, *, peers: Count = 3, every: Count = 10) -> Round:
    """Choose the peers whose models have the least loss on an own batch, and hear only them until the next choice.

    After Onoszko, Karlsson, Mogren and Zec, 2021, who choose once, at the end of a first phase. Here an agent asks all
    its neighbours for their models in rounds 0, `every`, 2·`every` and so on, and whenever none of its chosen peers is
    left.

    In a round, an agent takes a local step, and sends a request (the field `wish`) to the neighbours whose models it
    wants. It then sets x ← rule(x) over the chosen peers, with equal weights. Under attack the default of `peers` is at
    least 2b, so that the rule holds even if all b attackers are chosen.

    Paper: “Decentralized federated learning of deep neural networks on non-iid data”, arXiv:2107.08517.
    """
    agent.step()
    chosen = [m for m in agent.state.get("chosen", ()) if m in agent.neighbours]
    chooses = agent.round % every == 0 or not chosen
    wish = {"wish": zeros(agent.model, 1)}
    asked = yield agent.to(dict.fromkeys(agent.neighbours if chooses else chosen, wish))
    inbox = yield agent.to({m: {"model": agent.model} for m in asked.heard})
    if chooses:
        batch, models = agent.batch(), dict(zip(inbox.senders, inbox["model"], strict=True))
        losses = {m: agent.loss(at=models[m], batch=batch) for m in inbox.heard}
        finite = [m for m, loss in losses.items() if math.isfinite(loss)]
        agent.state["chosen"] = chosen = sorted(finite, key=losses.__getitem__)[:peers]
    agent.model = inbox.aggregate("model", among=chosen)
