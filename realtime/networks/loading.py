"""Reading and writing weights. Reading never runs code from a file."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from brushcam.core.errors import BrushcamError
from brushcam.core.files import PathLike
from brushcam.core.versions import check_format_version
from brushcam.models.directory import (
    WEIGHTS_FILE,
    find_parts,
    find_weight_files,
    replace_parts,
    resolve_model_directory,
)
from brushcam.models.vectors import STYLE_PART_PATTERNS, StoredVectors, select_style_images, serialize_styles
from brushcam.networks.base import StyleTransferModule
from brushcam.networks.paper.published import load_published_weights
from brushcam.networks.registry import get_architecture

FORMAT_VERSION = 3


def load_weights(model: PathLike) -> StyleTransferModule:
    """Load `fast`, `paper` or a directory, on the CPU, in fp32 and in evaluation mode.

    Raises `BrushcamError` if the weights are missing, damaged or newer.
    """
    files = find_weight_files(resolve_model_directory(model))
    if not files:
        raise BrushcamError(f"there is no {WEIGHTS_FILE} in {model}")
    return (_load_weights_file(*files) if len(files) == 1 else load_published_weights(*files)).eval()


def serialize_weights(module: StyleTransferModule) -> bytes:
    """Return the content of the weights file, in fp16."""
    tensors, metadata = module.get_stored()
    metadata |= {"version": str(FORMAT_VERSION), "architecture": module.architecture}
    return save({name: tensor.half().contiguous().cpu() for name, tensor in tensors.items()}, metadata)


@torch.no_grad()
def save_weights(module: StyleTransferModule, directory: Path) -> None:
    """Write the weights and the built-in styles, replacing any that are in `directory`."""
    styles = serialize_styles(
        module.compute_identity_vector().cpu().numpy(), module.builtin_vectors, module.style_images
    )
    replace_parts(directory, styles | {WEIGHTS_FILE: serialize_weights(module)}, STYLE_PART_PATTERNS)


def _load_weights_file(path: Path) -> StyleTransferModule:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            check_format_version(path, int(metadata["version"]), FORMAT_VERSION)
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
        if metadata["version"] == "1":  # it did not name its architecture
            architecture = get_architecture("paper" if "variant" in metadata else "fast")
            builtin_names = [name for name in metadata["builtin"].split("/") if name]
            return architecture.from_version1(tensors, metadata, builtin_names)
        module = get_architecture(metadata["architecture"]).from_stored(tensors, metadata)
    except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise BrushcamError(f"{path} is damaged, or is not a brushcam weights file") from error
    parts = find_parts(path.parent, STYLE_PART_PATTERNS)
    module.builtin_vectors, module.style_images = StoredVectors(parts, path.parent), select_style_images(parts)
    return module
