"""`StyleModel`: the interface between the frame path and a backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from brushcam.imaging.boxes import Box
from brushcam.imaging.operations import PixelOperations, Pixels
from brushcam.models.manifest import Manifest

type PreparedStyle = Any  # opaque: only the model that prepared it reads it


class Runtime(NamedTuple):
    device: str
    backend: str
    precision: str

    def __str__(self) -> str:
        return ", ".join(self)


class NoiseSource(Protocol):
    def sample_field(self, height: int, width: int) -> np.ndarray:
        """Return float32 noise of shape (height / 8, width / 8, 4)."""

    def scale_offset(self, factor: float) -> Self:
        """Return the source for the same image resized by `factor`."""

    def crop_field(self, box: Box) -> Self:
        """Return the source for a part of the image."""


@dataclass(frozen=True)
class StepInputs:
    """One image and K regions. K is 1 unless `ModelSpec.joins_regions`."""

    image: Pixels  # RGB, of any size
    style: PreparedStyle
    noise: NoiseSource
    region_masks: Sequence[np.ndarray | None] = (None,)  # float32 in 0..1 at any size; None is the whole image
    statistics: ArrayLike | None = None  # the previous step's; None on a first frame
    update_rate: float = 1.0  # how far `statistics` move toward this image's, in 0..1
    # These two are already part of `style`. They apply to what a refinement network adds.
    strength: float = 1.0
    match_color: bool = False
    layer: Pixels | None = None  # the texture layer, like `image`; None is a neutral one


@dataclass(frozen=True)
class StepOutputs:
    """The results of a step, which may still be running on a GPU."""

    image: Pixels  # with the shape of `StepInputs.image`
    statistics: ArrayLike  # K x 2 x statistics_size; `np.asarray` waits, and passing it to the next step does not
    gate: Pixels | None = None  # as `convert_gate` returns it, if the model takes a texture layer

    def get_image(self) -> np.ndarray:
        """Wait for `image`, and return it on the host."""
        return np.asarray(self.image)


@runtime_checkable
class StyleModel(Protocol):
    """A network that is ready to run on one device. It holds no state of any stream."""

    manifest: Manifest
    runtime: Runtime

    @property
    def operations(self) -> PixelOperations:
        """Those for the images that its steps take and return without a copy."""

    def encode_style(self, style_image: np.ndarray) -> np.ndarray:
        """Return the float32 style vector of an HxWx3 uint8 RGB image."""

    def prepare_style(self, vectors: np.ndarray) -> PreparedStyle:
        """Prepare KxD float32 style vectors. Steps get faster if the result is reused while the vectors are equal."""

    def run_step(self, inputs: StepInputs) -> StepOutputs:
        """Start to stylize one image."""
