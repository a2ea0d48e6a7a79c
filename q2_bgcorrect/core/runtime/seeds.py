"""Random draws that do not depend on the order of a table's features."""

import zlib

import numpy as np


def feature_generator(random_seed: int, feature_id: str) -> np.random.Generator:
    return np.random.default_rng([random_seed, zlib.crc32(feature_id.encode())])
