"""Checking a model's ONNX graphs against torch."""

import hashlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.onnx_model import STEPS_BEFORE_SPECIALIZING, OnnxModel
from brushcam.backends.step_arrays import build_step_arrays
from brushcam.core.errors import BrushcamError
from brushcam.imaging.noise import NoiseTransform
from brushcam.imaging.scene import draw_scene
from brushcam.models.directory import find_weight_files
from brushcam.models.manifest import Manifest
from brushcam.models.protocol import StepInputs
from brushcam.networks.base import StyleTransferModule

MIN_PSNR = {"fp32": 60.0, "fp16": 45.0, "int8": 35.0}  # dB, against torch in fp32
_CHECKED_SIZE = (144, 112)  # not the size that is traced
_MAX_CHECKED_BUILTINS = 3


def hash_weights(directory: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in find_weight_files(directory))).hexdigest()


def create_example_inputs(manifest: Manifest, image: np.ndarray, vectors: list[np.ndarray]) -> list[Any]:
    """Return a first frame's arrays, in the order of `STEP_INPUT_NAMES`."""
    padded, *others = build_step_arrays(StepInputs(image, None, NoiseTransform(), [None] * len(vectors)), manifest.spec)
    return [padded, np.stack(vectors), *others]


@torch.inference_mode()
def verify_graphs(manifest: Manifest, module: StyleTransferModule) -> dict[str, float]:
    """Return each precision's PSNR from style image to output. Raises `BrushcamError` if one is below `MIN_PSNR`."""
    image, style_image = draw_scene(1.0, _CHECKED_SIZE), draw_scene(5.0, (333, 250))[..., ::-1].copy()
    builtin_vectors = [
        manifest.builtin_vectors[name] for name in list(manifest.builtin_vectors)[:_MAX_CHECKED_BUILTINS]
    ]
    step, encoded = module.create_frame_step(), module.create_style_step()(torch.tensor(style_image)).numpy()
    examples = (create_example_inputs(manifest, image, [vector]) for vector in (encoded, *builtin_vectors))
    expected = np.vstack([step(*map(torch.tensor, example))[0] for example in examples])
    results = {}
    for precision in manifest.spec.precisions:
        model = OnnxModel(manifest, RuntimeOptions("cpu", "onnx", precision))  # type: ignore[arg-type]
        styles = (model.prepare_style(vector[None]) for vector in (model.encode_style(style_image), *builtin_vectors))
        outputs: list[np.ndarray] = []
        for style in styles:
            for _ in range(STEPS_BEFORE_SPECIALIZING if precision == "int8" and not outputs else 0):
                model.run_step(StepInputs(image, style, NoiseTransform()))  # to reach the constant-style graph
            outputs.append(model.run_step(StepInputs(image, style, NoiseTransform())).get_image())
        actual = np.vstack(outputs)
        psnr = results[precision] = min(99.0, cv2.PSNR(expected, actual))
        if psnr < MIN_PSNR[precision]:
            raise BrushcamError(f"the {precision} graph differs from torch: {psnr:.1f} dB, under {MIN_PSNR[precision]}")
    return results
