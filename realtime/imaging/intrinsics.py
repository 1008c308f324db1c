"""Functions that exist only in kernels. `compiler.py` gives their instructions."""

from typing import Any

PIXEL_COUNT = 4  # in a vector of `load_lanes`


def load_lanes(address: Any) -> Any:
    """Return the uint8 RGB pixels at an unchecked `address` as one SIMD vector of float32, which has +, - and *."""


def store_lanes(address: Any, lanes: Any) -> None:
    """The inverse of `load_lanes`. It rounds and saturates."""


def prefetch_line(address: Any) -> None:
    """Start to load the cache line at `address`, which may be invalid."""
