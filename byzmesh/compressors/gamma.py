"""Settle γ, the share of the rule's pull that an agent follows under compression."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from byzmesh.compressors.codec import Codec
from byzmesh.core import BadInput, PluginFailed
from byzmesh.core.plugins import Choice
from byzmesh.core.streams import stream


@dataclass(frozen=True)
class LagLimits:
    """What γ hangs on, besides the compressor and the model's size."""

    limits: dict[str, float]
    """By whatever bears only so much lag of the copies: how much. Those without a limit are left out."""
    aggregates: bool
    """The algorithm uses a rule, so that γ has an effect."""

    def gamma(self, compressor: Choice, codec: Codec, entries: int) -> tuple[float, list[str]]:
        """The one that was given, or else one that is safe; and what the user should know."""
        gamma = compressor.options.get("gamma")
        if (usual := codec.gamma) is None:
            quality = _quality(codec, entries)
            usual = quality if quality > 0.9 else quality / 2
        if usual <= 0:
            error = f"‖Q(u) − u‖² = {1 - quality:.3g}·‖u‖²"
            finding = f"In a trial, {compressor.name} gave {error}, and copies converge only below 1."
            if not gamma and self.aggregates:
                raise BadInput(f"{finding} Scale its result down, or to run it anyway, give its option gamma.")
            return gamma or 1.0, [finding]
        lag = codec.lag or 1 / usual - 1
        most = 1 / (lag * sum(1 / limit for limit in self.limits.values()) or 1) if self.aggregates else 1
        if not self.limits or most >= (gamma or usual / 1.5):  # a default that is only a little lower needs no word
            return gamma or min(usual, most), []
        cause = min(self.limits, key=self.limits.__getitem__)
        effect = "With more it may diverge" if gamma else f"Agents then mix {usual / most:,.1f} times as slowly"
        note = f"{cause} amplifies the lag of compressed copies, so it needs γ ≤ {most:.2g}. {effect}."
        return gamma or min(usual, most), [note]

    @classmethod
    def of(cls, limits: dict[str, float], aggregates: bool) -> "LagLimits":
        """From limits of which some may be infinite."""
        return cls({cause: limit for cause, limit in limits.items() if math.isfinite(limit)}, aggregates)


def _quality(codec: Codec, entries: int) -> float:
    """δ = 1 − ‖Q(u) − u‖²/‖u‖², for a Gaussian u."""
    u = stream(0, "trial").standard_normal(entries, np.float32)
    rng = partial(stream, 1, "trial")
    try:
        places, values = codec.decode(memoryview(codec.encode(u, rng)), rng)
    except PluginFailed as error:
        raise BadInput(error.in_round("a trial before the run")) from error.__cause__
    rest = u.astype(np.float64)
    rest[places] -= values
    return float(f"{1 - rest @ rest / np.square(u, dtype=np.float64).sum():.3g}")
