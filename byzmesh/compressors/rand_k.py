from byzmesh.compressors.codec import Codec, Rng, Vector, floats, share_of
from byzmesh.core import PositiveShare


def rand_k(size: int, *, share: PositiveShare = 0.01) -> Codec:
    """k = ⌈share·D⌉ random entries, not rescaled. Only the values are sent, since the seed gives the indices.

    Stich, Cordonnier and Jaggi, 2018.

    Paper: “Sparsified SGD with Memory”, arXiv:1809.07599.
    """
    k = share_of(size, share)

    def places(rng: Rng) -> Vector:
        return rng().choice(size, k, replace=False, shuffle=False)

    def encode(u: Vector, rng: Rng) -> bytes:
        return bytes(u[places(rng)].data)

    def decode(data: memoryview, rng: Rng) -> tuple[Vector, Vector]:
        return places(rng), floats(data, k)

    return Codec(encode, decode, gamma=k / size)
