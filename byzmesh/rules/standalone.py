"""`byzmesh.aggregate`: a rule on plain tensors or arrays, outside any run."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from byzmesh.core import HUGE, Array, BadInput, Logbook, Tensor, as_kind_of, as_tensor, copied, magnitude, stacked
from byzmesh.core.plugins import adapted, choose, own_random_state, with_options
from byzmesh.rules.adapter import Adapter
from byzmesh.rules.blocks import BlockContext, Member, split
from byzmesh.rules.registry import RULES, block_rule


def aggregate(
    rule: str | Callable[..., Any],
    own: Any,
    inbox: Any,
    b: int = 0,
    weights: Sequence[float] | None = None,
    *,
    state: dict[Any, Any] | None = None,
    loss: Callable[[Any], float] | None = None,
    **options: Any,
) -> Any:
    """Combine `own` with the rows of `inbox`, as an agent would in round 0: `aggregate("ios", own, inbox, b=2)`.

    `rule` is what `--rule` takes, or a function. The result is a tensor if `own` is one, and otherwise a NumPy array.
    The inputs stay as they are. `weights` has one entry per row and leaves the rest of 1 to `own`; by default all
    weigh the same. A row with an entry that is not finite, or beyond 1e150, counts as `own`.
    `cc` keeps its centre in `state`, and `ubar` needs `loss`.
    """
    import numpy as np
    import torch

    def tensor(given: Any) -> Tensor:
        return given.detach() if torch.is_tensor(given) else torch.tensor(np.array(given))

    try:
        x = tensor(own)
        rows = [tensor(row) for row in inbox]
        if weights is None:
            weights = [1 / (len(rows) + 1)] * len(rows)
        weights = [float(weight) for weight in weights]
    except (TypeError, ValueError) as error:
        raise BadInput(f"Give own and the rows as tensors or arrays, and weights as numbers: {error}") from error
    if not x.numel() or any(row.shape != x.shape for row in rows):
        raise BadInput(f"own has the shape {tuple(x.shape)}. Give it entries, and every row of the inbox that shape.")
    if len(weights) != len(rows) or not (all(weight > 0 for weight in weights) and math.fsum(weights) <= 1 + 1e-6):
        raise BadInput(f"Give one positive weight for each of the {len(rows)} rows. They may sum to 1 at most.")
    if not isinstance(b, int | float | np.number) or not (b >= 0 and b % 1 == 0):
        raise BadInput(f"b cannot be {b}: make it a whole number, 0 or more.")
    precision = x.dtype if x.dtype in (torch.float32, torch.float64) else torch.float64
    matrix = stacked([each.to(x.device, precision).flatten() for each in (x, *rows)])
    valid = [magnitude(row) < HUGE for row in matrix[1:]]
    matrix[[False, *(not sound for sound in valid)]] = copied(matrix[0])

    def judge(model: Array, k: int) -> float:
        if loss is None:
            raise BadInput("This rule judges models by their loss. Give `loss=`, a function from a model to a number.")
        return float(loss(as_kind_of(own, model).reshape(x.shape)))

    member = Member(0, Logbook(), judge, {"model": dict(state or {})})
    ctx = BlockContext.of_one(member, matrix[0], weights, int(b))
    ctx.valid = np.array([valid], bool)
    with np.errstate(all="ignore"), own_random_state():
        models, _ = split(_bound(rule, options)(matrix[:1], matrix[None, 1:], ctx))
    result = as_tensor(models).view(x.shape)
    if state is not None:
        state.clear()
        state.update(member.states["model"])
    return as_kind_of(own, result.to(x.dtype) if x.is_floating_point() else result)


def _bound(rule: str | Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
    if isinstance(rule, str):
        return block_rule(choose(RULES, str(with_options(choose(RULES, rule), **options))))
    assert RULES.contract
    name = getattr(rule, "__name__", "given")
    function = partial(adapted("rule", name, rule, RULES.contract), **options)
    return Adapter(name, lambda: function)
