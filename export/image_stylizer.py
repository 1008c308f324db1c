"""What surrounds the step in a single-style graph. It is only traced: two of its operators are placeholders."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from brushcam.engine.torch_module import list_textures
from brushcam.imaging.detail import DETAIL_GAIN, NOISE_LEVEL
from brushcam.imaging.noise import NOISE_PERIOD, NOISE_STRIDE, get_noise_tile
from brushcam.imaging.texture.constants import ATLAS_SIDE, MIN_FINE_GATE, NEUTRAL_LEVEL, REUSE_SIGMA
from brushcam.networks.texture_layer import (
    LATTICE_REUSE_COST,
    choose_lattice,
    compute_blur,
    create_atlas,
    draw_layers,
    resize_style_images,
)
from brushcam.styles.style import Style

_MAX_DETAIL_SIDE = 4096
STEP_OPERATOR, CHOICE_OPERATOR = "brushcam::Step", "brushcam::ChooseInSequence"
# `choose_in_sequence`, whose loop cannot be traced for any number of discs.
CHOICE_GRAPH = f"""
choose (float[discs, 1, K] costs, float[K, 2] all_origins) => (int64[discs, 1] choices)
{{
    shape = Shape <start = 1> (costs)
    zeros = ConstantOfShape (shape)
    last_costs, last_origins, choices = Scan <num_scan_inputs = 1, body = choose_one (
        float[1, K] reuse_costs, float[K, 2] origins, float[1, K] disc_costs
    ) => (float[1, K] next_reuse_costs, float[K, 2] next_origins, int64[1] choice)
    <int64[1] axes = {{1}}, float gain = {{{LATTICE_REUSE_COST}}}, float rate = {{{-0.5 / REUSE_SIGMA**2}}}>
    {{
        total = Add (disc_costs, reuse_costs)
        choice = ArgMin <axis = 1, keepdims = 0> (total)
        origin = Gather (origins, choice)
        differences = Sub (origins, origin)
        squared_distances = ReduceSumSquare <keepdims = 0> (differences, axes)
        exponents = Mul (squared_distances, rate)
        nearness = Exp (exponents)
        added = Mul (nearness, gain)
        next_reuse_costs = Add (reuse_costs, added)
        next_origins = Identity (origins)
    }}> (zeros, all_origins, costs)
}}
"""


class ImageStylizer(nn.Module):
    """Maps an HxWx3 uint8 image to its result. `short_edge` is that of the inference size, or None for the default."""

    def __init__(self, style: Style, strength: float, texture: float, short_edge: int | None) -> None:
        super().__init__()
        self._spec, self._short_edge = style.model.manifest.spec, short_edge
        self._vector = torch.tensor(style.model.manifest.interpolate_style(style.vector, strength))[None]
        self._noise_tile = torch.tensor(get_noise_tile())
        self._textures = []
        for images, weight in list_textures(style):
            reduced = resize_style_images(images)
            fine_levels = (255 * (images - compute_blur(reduced, images.shape[2]))).round().clamp(-128, 127)
            self._textures.append((create_atlas(reduced), fine_levels.to(torch.int8), texture * strength * weight))

    def forward(self, image: Tensor) -> Tensor:
        spec, size = self._spec, (image.shape[0], image.shape[1])
        source = image.permute(2, 0, 1)[None].float()
        source_edge: Any = torch.sym_min(*size)
        short_edge = self._short_edge or torch.sym_min(source_edge, spec.default_short_edge)
        height, width = ((2 * side * short_edge + source_edge) // (2 * source_edge) for side in size)
        reduced = _resize_images(source, (height, width))

        # The layer is drawn at the larger of the two sizes.
        canvas_size: Any = torch.sym_max(size[0], height), torch.sym_max(size[1], width)
        side = torch.sym_min(_MAX_DETAIL_SIDE, ATLAS_SIDE * torch.sym_max(source_edge, short_edge) // short_edge)
        canvas = torch.zeros(1, 3, *canvas_size)
        for atlas, fine_levels, weight in self._textures:
            lattice = choose_lattice(atlas, reduced / 255, _choose_candidates)
            details = weight * _resize_images(fine_levels.float(), (side, side))
            canvas = canvas + draw_layers(atlas, lattice, reduced, details, canvas_size)
        layer, reduced_layer = _resize_images(canvas, size), _resize_images(canvas, (height, width))

        base, *gates = self._run_step(reduced, reduced_layer)
        red, green, blue = (source - _resize_images(reduced, size)).split(1, 1)
        detail = functional.softshrink(0.299 * red + 0.587 * green + 0.114 * blue, NOISE_LEVEL)
        result = _resize_images(base, size) + DETAIL_GAIN * detail
        for gate in (_resize_images(gate, size) for gate in gates):
            result = (
                result + gate * layer + (MIN_FINE_GATE - gate).relu() * (layer - _resize_images(reduced_layer, size))
            )
        return _convert_to_image(result)

    def _run_step(self, images: Tensor, layers: Tensor) -> list[Tensor]:
        """Return the base image and, if the model has one, the gate: NCHW at the size of `images`."""
        spec, (height, width) = self._spec, images.shape[2:]
        rows, columns = (
            torch.sym_max(2, (side + spec.stride - 1) // spec.stride) * spec.stride for side in (height, width)
        )
        frame, layer = (
            _convert_to_image(levels)[torch.arange(rows).clamp_max(height - 1)][
                :, torch.arange(columns).clamp_max(width - 1)
            ]
            for levels in (images, layers + NEUTRAL_LEVEL)
        )
        noise_rows, noise_columns = (torch.arange(side // NOISE_STRIDE) % NOISE_PERIOD for side in (rows, columns))
        noise_field, statistics = (
            self._noise_tile[noise_rows][:, noise_columns],
            torch.zeros(1, 2, spec.statistics_size),
        )
        inputs = (
            frame,
            self._vector,
            noise_field,
            torch.ones(1, *noise_field.shape[:2]),
            statistics,
            torch.ones(()),
            layer,
        )
        output_count = len(spec.step_output_names)
        base, _, *gates = torch.onnx.ops.symbolic_multi_out(
            STEP_OPERATOR,
            inputs[: len(spec.step_input_names)],
            dtypes=[torch.uint8, torch.float32, torch.float32][:output_count],
            shapes=[frame.shape, statistics.shape, (rows // 4, columns // 4)][:output_count],
        )
        enlarged = (functional.interpolate(gate[None, None], scale_factor=4.0, mode="bilinear") for gate in gates)
        return [output[:, :, :height, :width] for output in (base.permute(2, 0, 1)[None].float(), *enlarged)]


def _choose_candidates(costs: Tensor, origins: Tensor) -> Tensor:
    return torch.onnx.ops.symbolic(CHOICE_OPERATOR, (costs, origins), dtype=torch.int64, shape=costs.shape[:2])


def _resize_images(images: Tensor, size: Any) -> Tensor:
    return functional.interpolate(images, size, mode="bicubic", antialias=True)


def _convert_to_image(levels: Tensor) -> Tensor:
    return levels[0].permute(1, 2, 0).round().clamp(0, 255).to(torch.uint8)
