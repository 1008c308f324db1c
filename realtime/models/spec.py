"""What the frame path needs to know about a network, so that it never tests the network's name."""

from dataclasses import dataclass

from brushcam.imaging.resize import DEFAULT_SHORT_EDGE, STREAM_SHORT_EDGE

STYLE_INPUT_NAME = "painting"


@dataclass(frozen=True)
class ModelSpec:
    """The properties of one architecture. A manifest stores them."""

    statistics_size: int  # channels whose content statistics carry over between frames
    # A style vector ends with a 3 x color_basis_size matrix and a bias of 3, which give the output's RGB, and then the
    # style image's 3x3 color covariance root and mean color. The matrix and the bias are for RGB in 0..1.
    color_basis_size: int
    precisions: tuple[str, ...]  # of the ONNX step graphs
    stride: int = 16  # a step takes images whose sides are multiples of this, from twice this up
    joins_regions: bool = False  # one step takes any number of regions; otherwise each region takes a step
    reconstructs_at_zero_strength: bool = False  # strength 0 shows the decoder's output instead of the source
    reencodes_for_color: bool = False  # color matching also encodes a recolored style image
    default_short_edge: int = DEFAULT_SHORT_EDGE  # the largest inference size that is chosen for a still image
    has_texture_layer: bool = False  # the step also takes a layer, and returns a base image and a gate

    def ease_strength(self, strength: float) -> float:
        """Return a style's weight against the identity vector. With a layer, the last tenth would be a third of it."""
        return 1 - (1 - strength) ** 1.6 if self.has_texture_layer else strength

    @property
    def stream_short_edge(self) -> int:
        """Like `default_short_edge`, for the frames of a stream."""
        is_reduced = self.has_texture_layer and self.default_short_edge == DEFAULT_SHORT_EDGE
        return STREAM_SHORT_EDGE if is_reduced else self.default_short_edge

    @property
    def step_input_names(self) -> tuple[str, ...]:
        return ("frame", "style", "grain", "region", "statistics", "rate") + ("layer",) * self.has_texture_layer

    @property
    def step_output_names(self) -> tuple[str, ...]:
        return ("painted", "new_statistics") + ("gate",) * self.has_texture_layer

    @property
    def min_side(self) -> int:
        return 2 * self.stride

    @property
    def color_size(self) -> int:
        """The number of values at the end of a style vector that color matching changes."""
        return 3 * self.color_basis_size + 3 + 9 + 3
