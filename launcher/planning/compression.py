"""Settle a run's compressor and its γ."""

import math
from contextlib import nullcontext

from byzmesh.algorithms.guarantees import lag_tolerated
from byzmesh.algorithms.messages import Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.compressors.codec import Compression
from byzmesh.compressors.gamma import LagLimits
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.core import BadInput
from byzmesh.core.mixing import ROUNDING, Weights, eigenvalues, is_symmetric
from byzmesh.core.plugins import choose, settled_options
from byzmesh.core.settings import Settings
from launcher.planning.learning import trial_numerics


def compression_of(
    given: Settings, profile: Profile, entries: int, weights: Weights
) -> tuple[Compression | None, list[str]]:
    """None without a compressor; and what the user should know. `weights` are those of an average round."""
    compressor = choose(COMPRESSORS, given.compress)
    codec = COMPRESSORS.bind(compressor)(entries)
    gamma = compressor.options.get("gamma")
    if codec is None:
        return None, []
    if gamma and not profile.aggregates:
        raise BadInput(f"gamma scales a rule's pull, and the algorithm {given.algorithm} takes no rule. Leave it out.")
    if not any(field.is_compressible for field in profile.fields):
        raise BadInput(f"{given.algorithm} sends nothing of the model's shape and type. Leave --compress out.")
    whole = [field.name for field in profile.fields if field.shape is None and not field.is_compressible]
    notes = [f"The field {field} is not of float32, so it is not compressed." for field in whole]
    with trial_numerics() if codec.gamma is None else nullcontext():
        gamma, remarks = lag_limits(given, profile, weights).gamma(compressor, codec, entries)
    return Compression(compressor, gamma), [*notes, *remarks]


def lag_limits(given: Settings, profile: Profile, weights: Weights) -> LagLimits:
    """Those of the algorithm and of the graph."""
    algorithm = choose(ALGORITHMS, given.algorithm)
    limits = {algorithm.name: lag_tolerated(ALGORITHMS.of(algorithm), settled_options(ALGORITHMS, algorithm))}
    limits["This graph"] = _tolerated_by(weights)
    return LagLimits.of(limits, profile.aggregates)


def _tolerated_by(weights: Weights) -> float:
    """A disagreement that travels around a directed cycle grows if the pull on it comes late.

    For an eigenvalue λ, the pull damps it by γ·Re(1 − λ) in a round, and a lag adds γ²·lag·Im(λ)². This keeps half.
    """
    turning = [] if is_symmetric(weights) else [each for each in eigenvalues(weights) if abs(each.imag) > ROUNDING]
    return min(((1 - each.real) / each.imag**2 / 2 for each in turning), default=math.inf)
