"""SIMD vectors, for the loops that LLVM does not vectorize. They exist only in kernels: `compiler.py` implements them.

A vector has +, -, *, >>, `np.minimum`, `np.maximum` and `np.sqrt`. The right operand is a vector of the same type, or a
number. Results keep that type, so integers wrap around.
"""

from typing import Any

import numpy as np

type Vector = Any


def load_vector(array: np.ndarray, offset: Any, lane_count: int) -> Vector:
    """Return the values of a contiguous `array` from the flat index `offset`. `lane_count` is a constant."""


def store_vector(array: np.ndarray, offset: Any, vector: Vector) -> None:
    """The inverse of `load_vector`. The dtypes must be equal."""


def cast_vector(vector: Vector, dtype: Any) -> Vector:
    """Convert between integer dtypes."""


def join_vectors(first: Vector, second: Vector) -> Vector:
    """Concatenate two vectors of one type."""


def select_lanes(vector: Vector, indices: tuple[int, ...]) -> Vector:
    """`indices` are constants."""


def sum_lanes(vector: Vector) -> Any:
    """For a vector of floats."""


def prefetch_line(array: np.ndarray, offset: Any) -> None:
    """Start to load the cache line at the flat index `offset`, which may be out of range."""
