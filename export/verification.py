"""Checking a model's ONNX graphs against torch."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from brushcam.backends.onnx_sessions import open_session
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Size
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.scene import draw_scene
from brushcam.imaging.texture.constants import DETAIL_SIGMA, NEUTRAL_LEVEL
from brushcam.models.directory import find_weight_files
from brushcam.models.manifest import (
    CONSTANT_COLOR_GRAPH,
    CONSTANT_STYLE_GRAPH,
    CONSTANT_STYLE_NAME,
    STEP_GRAPHS,
    STYLE_GRAPH,
    Manifest,
)
from brushcam.models.spec import STYLE_INPUT_NAME, ModelSpec
from brushcam.networks.base import StyleTransferModule

type _Step = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]

MIN_PSNR = {"fp32": 60.0, "fp16": 45.0, "int8": 35.0}  # dB, against torch in fp32
_CHECKED_SIZE = (144, 112)  # not the size that is traced
_MAX_CHECKED_BUILTINS = 3


def hash_weights(directory: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in find_weight_files(directory))).hexdigest()


def create_example_inputs(spec: ModelSpec, size: Size, vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Return a first frame's arrays by input name, for KxD `vectors`. The sides of `size` are multiples of 16."""
    image, style_image = draw_scene(1.0, size), draw_scene(5.0, size)
    noise_field = NoiseTransform().sample_field(*image.shape[:2])
    weights = np.ones((len(vectors), *noise_field.shape[:2]), np.float32)
    statistics = np.zeros((len(vectors), 2, spec.statistics_size), np.float32)
    layer = cv2.addWeighted(style_image, 1, cv2.GaussianBlur(style_image, (0, 0), DETAIL_SIGMA), -1, NEUTRAL_LEVEL)
    arrays = image, vectors, noise_field, weights, statistics, np.ones((), np.float32), layer
    return dict(zip(spec.step_input_names, arrays, strict=False))


@torch.inference_mode()
def verify_graphs(manifest: Manifest, module: StyleTransferModule) -> dict[str, float]:
    """Return each precision's PSNR from style image to output. Raises `BrushcamError` if one is below `MIN_PSNR`."""
    spec, style_image = manifest.spec, draw_scene(5.0, (333, 250))[..., ::-1].copy()
    builtin_vectors = list(islice(manifest.builtin_vectors.values(), _MAX_CHECKED_BUILTINS))

    def render_styles(run_step: _Step, encoded_vector: np.ndarray) -> np.ndarray:
        images = []
        for vector in (encoded_vector, *builtin_vectors):
            inputs = create_example_inputs(spec, _CHECKED_SIZE, vector[None])
            image, _, *gates = map(np.asarray, run_step(inputs))
            for gate in gates:
                image = image + cv2.resize(gate, _CHECKED_SIZE)[..., None] * (
                    inputs["layer"] - np.float32(NEUTRAL_LEVEL)
                )
            images.append(image.astype(np.float32))
        return np.vstack(images)

    def open_step(precision: str) -> _Step:
        return partial(open_session(manifest.get_graph(STEP_GRAPHS[precision])).run, None)

    def run_constant_step(name: str, color_size: int, inputs: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        constant, colors = np.split(inputs["style"], [inputs["style"].shape[1] - color_size], 1)
        session = open_session(manifest.get_graph(name), initializers={CONSTANT_STYLE_NAME: constant})
        return session.run(None, inputs | {"style": colors})

    constant_steps: list[_Step] = [
        partial(run_constant_step, CONSTANT_STYLE_GRAPH, spec.color_size),
        partial(run_constant_step, CONSTANT_COLOR_GRAPH, 0),
    ]
    torch_step, torch_vector = module.create_frame_step(), module.create_style_step()(torch.tensor(style_image))
    expected = render_styles(lambda inputs: torch_step(*map(torch.tensor, inputs.values())), torch_vector.numpy())
    (vector,) = open_session(manifest.get_graph(STYLE_GRAPH)).run(None, {STYLE_INPUT_NAME: style_image})
    results = {}
    for precision in spec.precisions:
        steps = [open_step(precision), *(constant_steps if precision == "int8" else [])]
        psnr = results[precision] = min(99.0, *(cv2.PSNR(expected, render_styles(step, vector)) for step in steps))
        if psnr < MIN_PSNR[precision]:
            raise BrushcamError(f"the {precision} graph differs from torch: {psnr:.1f} dB, under {MIN_PSNR[precision]}")
    return results
