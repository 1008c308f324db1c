"""Third-party stylizers, whose results are validated."""

import pkgutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from brushcam.benchmarks import StylizerFactory
from brushcam.core.errors import BrushcamError, wrap_errors


def load_peer(name: str) -> StylizerFactory:
    """`name` is MODULE:FACTORY, and may be in the current directory. Raises `BrushcamError`."""
    sys.path.append(str(Path.cwd()))
    with wrap_errors(f"cannot load the peer {name}", Exception):
        factory = pkgutil.resolve_name(name)
    if not callable(factory):
        raise BrushcamError(f"the peer {name} is not a function: give MODULE:FACTORY")
    return partial(_Peer, name, factory)


class _Peer:
    """A result in another range or size would give plausible but invalid figures."""

    def __init__(self, name: str, factory: StylizerFactory, style_path: str) -> None:
        self._name = name
        with wrap_errors(f"the peer {name} failed", Exception):
            self._stylize = factory(style_path)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        with wrap_errors(f"the peer {self._name} failed", Exception):
            output = self._stylize(frame)
        if not (isinstance(output, np.ndarray) and (output.dtype, output.shape) == (frame.dtype, frame.shape)):
            raise BrushcamError(f"the peer {self._name} must return a uint8 array of the frame's shape")
        return output
