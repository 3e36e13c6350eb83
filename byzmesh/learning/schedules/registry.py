"""The registry of schedules, and the checks around a user's own."""

import math
from typing import Any

from byzmesh.core import PluginFailed
from byzmesh.core.plugins import Call, Contract, Registry


def _checked(call: Call, k: int, ctx: Any) -> float:
    given = call(k, ctx)
    try:
        size = float(given)
    except (TypeError, ValueError, RuntimeError):
        raise call.wrong(given, "a number") from None
    if not math.isfinite(size):
        raise PluginFailed(f"{call} returned {size}. It must return a finite number.")
    return size


SCHEDULES = Registry("schedule", "byzmesh.learning.schedules", Contract(("k", "ctx"), _checked, in_rounds=True))
