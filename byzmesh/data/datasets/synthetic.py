from typing import Annotated

import numpy as np
from annotated_types import Ge, Le

from byzmesh.core import BadInput, Count, NonNegative
from byzmesh.core.streams import stream
from byzmesh.data.dataset import Dataset, Samples, Source

LEAST = 10_000
MOST_ENTRIES = 10**9


def synthetic(
    source: Source,
    *,
    classes: Annotated[int, Ge(2), Le(1000)] = 10,
    features: Annotated[int, Ge(2)] = 20,
    separation: NonNegative = 3.0,
    test: Count = 20_000,
) -> Dataset:
    """Equally likely Gaussian classes, generated from the seed, with as many samples as --samples needs.

    Class c is N(separation·e_c, I), so the Bayes-optimal logits are separation·x_c.
    """
    # Twice what is dealt, which leaves room for a validation set and for skewed class mixes.
    train = max(LEAST, 2 * source.wanted)
    if features < classes:
        raise BadInput(f"synthetic needs a feature per class. Raise features to {classes} or more.")
    if (train + test) * features > MOST_ENTRIES:
        raise BadInput("That much synthetic data would take over 4 GB. Lower --samples, features or test.")

    def draw(count: int, part: int) -> Samples:
        x = stream(source.seed, "synthetic", part).standard_normal((count, features), dtype=np.float32)
        y = np.arange(count) % classes
        x[np.arange(count), y] += separation
        return Samples(x, y)

    return Dataset(draw(train, 0), draw(test, 1), [str(c) for c in range(classes)])
