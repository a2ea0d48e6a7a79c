"""Threads, without oversubscription and without effect on results.

BLAS runs on one thread. Work is cut into blocks whose size depends only on the data's shape, and
our own pool runs the blocks, so every sum is taken in the same order on any number of threads.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .resources import available_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

CACHE_CELLS = 1 << 17  # A block of this many doubles, and its temporaries, stay in the CPU's cache.
PRODUCT_CELLS = 1 << 21

# Pool workers start from the default, so work nested inside a task runs serially.
_threads: ContextVar[int] = ContextVar("threads", default=1)


@cache
def _native_pools() -> Any:
    import scipy.linalg  # noqa: F401  (loads scipy's BLAS, so that the controller finds it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def using_threads(threads: int = 0) -> Iterator[None]:
    """Run the enclosed work on `threads` threads; 0 means every core that we may use."""
    token = _threads.set(threads or available_cores())
    try:
        with _native_pools().limit(limits=1):
            yield
    finally:
        _threads.reset(token)


def current_threads() -> int:
    return _threads.get()


def imap(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, holding only a few results at a time."""
    items = list(items)
    workers = min(current_threads(), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def pmap(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(imap(function, items))


def blocks(length: int, width: int, cells: int = CACHE_CELLS) -> list[slice]:
    """Cut `length` rows of `width` cells each into slices of about `cells` cells."""
    step = max(cells // max(width, 1), 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def fill_rows(
    shape: tuple[int, int], make: Callable[[slice], np.ndarray], cells: int = CACHE_CELLS
) -> np.ndarray:
    """Build a matrix from `make(rows)`, block by block, with no full-size temporary."""
    matrix = np.empty(shape)

    def fill(rows: slice) -> None:
        matrix[rows] = make(rows)

    pmap(fill, blocks(*shape, cells))
    return matrix


def sum_over_rows(
    shape: tuple[int, int], make: Callable[[slice], Any], cells: int = CACHE_CELLS
) -> Any:
    """Add up `make(rows)` over the row blocks of a matrix of this shape."""
    return sum(imap(make, blocks(*shape, cells)))


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` on all our threads, split along the longer side of the result."""
    if right.shape[1] > left.shape[0]:
        return matmul(right.T, left.T).T
    product = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    cells = max(PRODUCT_CELLS, 256 * left.shape[1])
    pmap(
        lambda rows: np.matmul(left[rows], right, out=product[rows]),
        blocks(len(left), left.shape[1], cells),
    )
    return product
