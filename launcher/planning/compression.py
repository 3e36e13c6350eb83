"""Settle a run's compressor and its γ."""

import math
from functools import partial

import numpy as np

from byzmesh.algorithms.guarantees import lag_tolerated
from byzmesh.algorithms.messages import Profile
from byzmesh.algorithms.registry import ALGORITHMS
from byzmesh.compressors.codec import Codec, Compression
from byzmesh.compressors.registry import COMPRESSORS
from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.mixing import ROUNDING, Weights, eigenvalues, is_symmetric
from byzmesh.core.plugins import choose, settled_options
from byzmesh.core.settings import Settings
from byzmesh.core.streams import stream
from launcher.planning.learning import trial_numerics


def compression_of(
    given: Settings, profile: Profile, entries: int, weights: Weights
) -> tuple[Compression | None, list[str]]:
    """None without a compressor; and what the user should know. `weights` are those of an average round."""
    compressor = choose(COMPRESSORS, given.compress)
    codec = COMPRESSORS.bind(compressor)(entries)
    gamma = compressor.options.get("gamma")
    name = compressor.name
    if codec is None:
        return None, []
    if gamma and not profile.aggregates:
        raise BadInput(f"gamma scales a rule's pull, and the algorithm {given.algorithm} takes no rule. Leave it out.")
    if not any(field.is_compressible for field in profile.fields):
        raise BadInput(f"{given.algorithm} sends nothing of the model's shape and type. Leave --compress out.")
    whole = [field.name for field in profile.fields if field.shape is None and not field.is_compressible]
    notes = [f"The field {field} is not of float32, so it is not compressed." for field in whole]
    if (usual := codec.gamma) is None:
        quality = _quality(codec, entries)
        usual = quality if quality > 0.9 else quality / 2
    if usual <= 0:
        finding = f"In a trial, {name} gave ‖Q(u) − u‖² = {1 - quality:.3g}·‖u‖², and copies converge only below 1."
        if not gamma and profile.aggregates:
            raise BadInput(f"{finding} Scale its result down, or to run it anyway, give its option gamma.")
        return Compression(compressor, gamma or 1.0), [*notes, finding]
    algorithm = choose(ALGORITHMS, given.algorithm)
    lag = codec.lag or 1 / usual - 1
    limits = {algorithm.name: lag_tolerated(ALGORITHMS.of(algorithm), settled_options(ALGORITHMS, algorithm))}
    limits["This graph"] = _tolerated_by(weights)
    cause = min(limits, key=limits.__getitem__)
    most = 1 / (lag * sum(1 / limit for limit in limits.values()) or 1) if profile.aggregates else 1
    if most < (gamma or usual / 1.5):  # a default that is only a little lower needs no word
        effect = "With more it may diverge" if gamma else f"Agents then mix {usual / most:,.1f} times as slowly"
        notes.append(f"{cause} amplifies the lag of compressed copies, so it needs γ ≤ {most:.2g}. {effect}.")
    return Compression(compressor, gamma or min(usual, most)), notes


def _tolerated_by(weights: Weights) -> float:
    """A disagreement that travels around a directed cycle grows if the pull on it comes late.

    For an eigenvalue λ, the pull damps it by γ·Re(1 − λ) in a round, and a lag adds γ²·lag·Im(λ)². This keeps half.
    """
    turning = [] if is_symmetric(weights) else [each for each in eigenvalues(weights) if abs(each.imag) > ROUNDING]
    return min(((1 - each.real) / each.imag**2 / 2 for each in turning), default=math.inf)


def _quality(codec: Codec, entries: int) -> float:
    """δ = 1 − ‖Q(u) − u‖²/‖u‖², for a Gaussian u."""
    u = stream(0, "trial").standard_normal(entries, np.float32)
    rng = partial(stream, 1, "trial")
    try:
        with trial_numerics():
            places, values = codec.decode(memoryview(codec.encode(u, rng)), rng)
    except PluginFailed as error:
        raise BadInput(error.in_round("a trial before the run")) from error.__cause__
    rest = u.astype(np.float64)
    rest[places] -= values
    return float(f"{1 - rest @ rest / np.square(u, dtype=np.float64).sum():.3g}")
