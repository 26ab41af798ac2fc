"""What the models are fed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

INPUT = "image"
USUAL_SIDE = 224
PATCH = 32


def images(count: int, seed: int, side: int = USUAL_SIDE) -> list[Feed]:
    """Normalized images, with patches of colour under the noise so that their outputs differ."""
    rng = np.random.default_rng(seed)
    patches = rng.normal(0, 0.9, (count, 1, 3, side // PATCH, side // PATCH))
    patches = patches.repeat(PATCH, -1).repeat(PATCH, -2)
    batch = (patches + rng.normal(0, 0.4, patches.shape)).astype(np.float32)
    return [{INPUT: image} for image in batch]
