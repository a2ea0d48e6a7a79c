"""Linear quantile regression at many levels at once (Portnoy and Koenker 1997)."""

import numpy as np

from ..runtime.parallel import blocks

MOST_STEPS = 60
TOLERANCE = 1e-7  # Of the duality gap, relative to the least-squares residuals.
STEP_SHARE = 0.99995
BLOCK_CELLS = 1 << 15


def _longest_step(*rates: np.ndarray) -> np.ndarray:
    """How far each problem can go, up to 1, if its variables fall at these relative rates."""
    fastest = np.maximum(*(rate.max(axis=1) for rate in rates))
    return (STEP_SHARE / np.maximum(fastest, STEP_SHARE))[:, None]


def _interior_point(
    design: np.ndarray, products: np.ndarray, response: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Mehrotra's predictor and corrector, on: max y'a, with X'a = (1 - level) X'1 and 0 <= a <= 1.

    The design is orthonormal, and the response is a residual of it, of mean size 1. `over` and
    `under` are the residuals' positive and negative parts, and `slack` is 1 - a.
    """
    size, width = design.shape
    solved, active = np.zeros((len(levels), width)), np.arange(len(levels))
    slack = np.repeat(levels[:, None], size, axis=1)
    dual, coefficients = 1 - slack, solved.copy()
    over = np.tile(np.maximum(response, 0) + 0.1, (len(levels), 1))
    under = over - response
    for _ in range(MOST_STEPS):
        gap = np.einsum("ij,ij->i", dual, under) + np.einsum("ij,ij->i", slack, over)
        solved[active] = coefficients
        if (done := gap < TOLERANCE * size).any():
            active, gap, coefficients, dual, slack, over, under = (
                array[~done] for array in (active, gap, coefficients, dual, slack, over, under)
            )
            if not len(active):
                break
        per_dual, per_slack = 1 / dual, 1 / slack
        weights = 1 / (under * per_dual + over * per_slack)
        normal = (weights @ products).reshape(-1, width, width)
        ridge = 1e-14 * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(width)
        inverse = np.linalg.inv(normal + ridge)

        def newton(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            move = (inverse @ ((weights * target) @ design)[:, :, None])[:, :, 0]  # noqa: B023
            return move, weights * (target - move @ design.T)  # noqa: B023

        residuals = over - under
        _, d_dual = newton(residuals)
        rise, fall = d_dual * per_dual, d_dual * per_slack
        primal, other = _longest_step(-rise, fall), _longest_step(1 + rise, 1 - fall)
        d_under, d_over = -under * (1 + rise), over * (fall - 1)
        d_dual_scaled = primal * d_dual
        predicted = np.einsum("ij,ij->i", dual + d_dual_scaled, under + other * d_under)
        predicted += np.einsum("ij,ij->i", slack - d_dual_scaled, over + other * d_over)
        centring = (gap * (predicted / gap) ** 3 / (2 * size))[:, None]

        lower = (centring - d_dual * d_under) * per_dual
        upper = (centring + d_dual * d_over) * per_slack
        move, d_dual = newton(residuals + lower - upper)
        rise, fall = d_dual * per_dual, d_dual * per_slack
        d_under, d_over = lower - under * (1 + rise), upper + over * (fall - 1)
        d_dual *= _longest_step(-rise, fall)
        other = _longest_step(-d_under / under, -d_over / over)
        dual += d_dual
        slack -= d_dual
        under += other * d_under
        over += other * d_over
        coefficients = coefficients + other * move
    return solved, not len(active)


def quantile_regression(
    design: np.ndarray, response: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Levels x coefficients, for a design of full rank, and whether every level converged.

    Of tied solutions, it gives the central one.
    """
    basis, triangle = np.linalg.qr(design)
    start = basis.T @ response
    residuals = response - basis @ start
    scale = np.abs(residuals).mean() or 1.0
    products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    results = [
        _interior_point(basis, products, residuals / scale, levels[part])
        for part in blocks(len(levels), len(basis), BLOCK_CELLS)
    ]
    moves, converged = zip(*results, strict=True)
    return np.linalg.solve(triangle, (start + scale * np.vstack(moves)).T).T, all(converged)
