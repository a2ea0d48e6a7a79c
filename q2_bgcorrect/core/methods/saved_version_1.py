"""Saved corrections of format version 1, rewritten as version 2.

Version 1 stored each step's attributes under their names in the code, and no constants. The
numbers here are those of the releases that wrote it, and must never follow the methods' own.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from .stored_form import Stored

State = dict[str, Any]

UNBOUNDED = 1e6  # As a natural log.
CONSTANTS: dict[str, dict[str, float]] = {
    "combat": {"rounding": 1e-12, "tolerance": 1e-8},
    "combat-seq": {
        "largest_common_dispersion": 4.0,
        "dispersion_range": 64.0,
        "least_reads": 5,
        "outlier": 1 - 1e-4,
        "grid_smallest": 0.1 / 1024,
        "grid_size": 21,
        "grid_points_per_step": 50,
        "first_dispersion": 0.3,
        "faint_ridge": 1e-6,
        "longest_step": 3.0,
        "most_steps": 60,
        "tolerance": 1e-5,
    },
    "conqur": {"n_levels": 199},
    "mmuphin": {"rounding": 1e-9, "tolerance": 1e-8},
    "quantile-match": {
        "knots": 24,
        "target_power": 2.0,
        "curve_noise": 2.0,
        "clear_gap": 3.0,
        "lower_quartile": 0.5,
        "long_curve": 10,
        "least_noise": 0.01,
        "largest_offset": 3.0,
        "fence": UNBOUNDED,
        "abundant": 1.0,
        "reach": UNBOUNDED,
    },
}


def _sparse(name: str, matrix: csr_matrix) -> State:
    return Stored(name, csr_matrix).write(name, matrix)


def _conqur(state: State) -> State:
    curves = state.pop("curves")
    n_batches, _, n_levels = curves.shape
    stacked = _sparse("curves", csr_matrix(curves.reshape(-1, n_levels)))
    return state | stacked | {"ranks": np.full(n_batches, n_levels)}


def _mmuphin(state: State) -> State:
    gains = state.pop("gains")
    moved = (gains != 1) | (state["shifts"] != 0)
    return state | _sparse("gains", csr_matrix(gains * moved)) | {"shifts": state["shifts"][moved]}


def _quantile_match(state: State) -> State:
    """A saved correction protects nothing, so its offsets are all zero."""
    detected, knots, offsets = (state.pop(name) for name in ("detected", "knots", "offsets"))
    knots = knots[detected > 0]
    return state | {
        **_sparse("detected", csr_matrix(detected)),
        "curve_lengths": np.full(len(knots), knots.shape[1]),
        "curve_points": knots.ravel(),
        "make_up": offsets[:, :0],
        "protected_effects": offsets[:0],
    }


RESHAPED = {"conqur": _conqur, "mmuphin": _mmuphin, "quantile-match": _quantile_match}


def from_version_1(
    document: Any, arrays: dict[str, np.ndarray]
) -> tuple[Any, dict[str, np.ndarray]]:
    steps = []
    for step in document["steps"]:
        learnt = step["state"] | {key: arrays[name] for key, name in step["arrays"].items()}
        state = {key.removesuffix("_"): value for key, value in learnt.items()}
        state = RESHAPED.get(step["name"], dict)(state)
        constants = CONSTANTS.get(step["name"], {})
        steps.append(step | {"constants": constants, "state": state, "arrays": {}})
    return document | {"format_version": 2, "keeps_totals": False, "steps": steps}, {}
