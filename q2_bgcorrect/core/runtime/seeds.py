"""Independent random draws from one seed."""

import zlib

import numpy as np


def feature_generator(random_seed: int, feature_id: str) -> np.random.Generator:
    """Its draws do not depend on the order of a table's features."""
    return np.random.default_rng([random_seed, zlib.crc32(feature_id.encode())])


def derived_seed(random_seed: int, number: int) -> int:
    """The seed of one repeat. Unlike a sum, it is not that of another seed's next repeat."""
    return int(np.random.SeedSequence([random_seed, number]).generate_state(1)[0])
