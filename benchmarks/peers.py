"""Third-party stylizers, whose results are validated."""

import pkgutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from brushcam.benchmarks import StylizeFunction, StylizerFactory
from brushcam.core.errors import BrushcamError, wrap_errors


def load_peer(name: str) -> StylizerFactory:
    """`name` is MODULE:FACTORY, and may be in the current directory. Raises `BrushcamError`."""
    sys.path.append(str(Path.cwd()))
    with wrap_errors(f"cannot load the peer {name}", Exception):
        factory = pkgutil.resolve_name(name)
    if not callable(factory):
        raise BrushcamError(f"the peer {name} is not a function: give MODULE:FACTORY")

    def create_peer(style_path: str) -> StylizeFunction:
        with wrap_errors(f"the peer {name} failed", Exception):
            return partial(_run_peer, name, factory(style_path))

    return create_peer


def _run_peer(name: str, stylize: StylizeFunction, frame: np.ndarray) -> np.ndarray:
    """A result in another range or size would give plausible but invalid figures."""
    with wrap_errors(f"the peer {name} failed", Exception):
        output = stylize(frame)
    if not (isinstance(output, np.ndarray) and (output.dtype, output.shape) == (frame.dtype, frame.shape)):
        raise BrushcamError(f"the peer {name} must return a uint8 array of the frame's shape")
    return output
