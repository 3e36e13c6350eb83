from byzmesh.compressors.codec import Codec, Rng, Vector, floats, packed_places, share_of, unpacked_places
from byzmesh.core import PositiveShare


def top_k(size: int, *, share: PositiveShare = 0.01) -> Codec:
    """The k = ⌈share·D⌉ entries of the largest magnitude, as k values and k indices.

    Stich, Cordonnier and Jaggi, 2018. Among entries of equal magnitude, those with the lower indices are sent.

    Paper: “Sparsified SGD with Memory”, arXiv:1809.07599.
    """
    import numpy as np

    k = share_of(size, share)

    def encode(u: Vector, rng: Rng) -> bytes:
        sizes = np.abs(u)
        least = np.partition(sizes, size - k)[size - k]
        places = np.flatnonzero(sizes >= least)
        if surplus := len(places) - k:
            places = np.delete(places, np.flatnonzero(sizes[places] == least)[-surplus:])
        return bytes(u[places].data) + packed_places(places, size)

    def decode(data: memoryview, rng: Rng) -> tuple[Vector, Vector]:
        return unpacked_places(data[4 * k :], k, size), floats(data[: 4 * k], k)

    return Codec(encode, decode, gamma=min(3.5 * k / size, (k / size) ** 0.75))
