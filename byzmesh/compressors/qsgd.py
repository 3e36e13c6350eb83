import math
from typing import Annotated

from annotated_types import Ge, Le

from byzmesh.compressors.codec import EVERY, Codec, Malformed, Rng, Vector, packed, scale_in, unpacked


def qsgd(size: int, *, bits: Annotated[int, Ge(2), Le(16)] = 4) -> Codec:
    """Random rounding to s = 2^(bits − 1) − 1 levels of the norm. It sends one float, and `bits` bits per entry.

    Alistarh, Grubic, Li, Tomioka and Vojnović, 2017, scaled by 1/τ as in Koloskova, Stich and Jaggi, 2019.
    Q(u) = sign(u)·‖u‖/(s·τ)·⌊s·|u|/‖u‖ + ξ⌋, with ξ uniform on [0, 1) and τ = 1 + min(D/s², √D/s).

    Papers: “QSGD: Communication-Efficient SGD via Gradient Quantization and Encoding”, arXiv:1610.02132; “Decentralized
    Stochastic Optimization and Gossip Algorithms with Compressed Communication”, arXiv:1902.00340.
    """
    import numpy as np

    s = 2 ** (bits - 1) - 1
    tau = 1 + min(size / s**2, math.sqrt(size) / s)

    def encode(u: Vector, rng: Rng) -> bytes:
        norm = math.sqrt(np.square(u, dtype=np.float64).sum())
        levels = np.floor(np.abs(u, dtype=np.float64) * (s / (norm or 1)) + rng().random(size)).clip(max=s)
        return np.float32(norm).tobytes() + packed((s + np.copysign(levels, u)).astype(np.uint16), bits)

    def decode(data: memoryview, rng: Rng) -> tuple[slice, Vector]:
        if (codes := unpacked(data[4:], size, bits)).max() > 2 * s:
            raise Malformed
        return EVERY, (codes.astype(np.float32) - s) * (scale_in(data) / np.float32(s * tau))

    return Codec(encode, decode, gamma=1 / tau)
