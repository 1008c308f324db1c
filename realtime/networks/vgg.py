"""VGG-16's first convolutions, read out of a 553 MB file on Hugging Face and cached."""

import json
import logging
import re
from pathlib import Path

import platformdirs
import torch
from huggingface_hub import constants, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, tqdm
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from brushcam.core.errors import wrap_errors
from brushcam.core.files import write_atomically
from brushcam.networks.registry import DEFAULT_VGG

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LAYER_INDICES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24)  # in torchvision's `features`
TO_RELU4_1, TO_RELU5_1 = 8, 11  # layer counts
_DOWNLOAD_MEGABYTES = {TO_RELU4_1: 12, TO_RELU5_1: 40}
_FILE = "model.safetensors"

logger = logging.getLogger(__name__)


def read_vgg(source: str = DEFAULT_VGG, layer_count: int = TO_RELU4_1) -> list[tuple[Tensor, Tensor]]:
    """Return kernels and biases, from a directory with `model.safetensors` or from that model on Hugging Face."""
    names = [f"features.{index}.{part}" for index in _LAYER_INDICES[:layer_count] for part in ("weight", "bias")]
    with wrap_errors(f"cannot load VGG-16 from {source}", Exception):
        with safe_open(Path(source, _FILE) if Path(source).is_dir() else _download_layers(source, names), "pt") as file:
            tensors = [file.get_tensor(name).float() for name in names]
        return list(zip(tensors[::2], tensors[1::2], strict=True))


def _download_layers(repository: str, names: list[str]) -> Path:
    layer_count, stem = len(names) // 2, re.sub(r"\W", "-", repository)
    path = platformdirs.user_cache_path("brushcam", appauthor=False) / f"{stem}-{layer_count}.safetensors"
    if not path.exists():
        megabytes = _DOWNLOAD_MEGABYTES[layer_count]
        logger.info("fetching %d MB of %s from Hugging Face, once, into %s", megabytes, repository, path.parent)
        tensors = _download_tensors(hf_hub_url(repository, _FILE), names)
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path, overwrite=True) as temporary_path:
            temporary_path.write_bytes(save(tensors))
    return path


def _download_tensors(url: str, names: list[str]) -> dict[str, Tensor]:
    """A safetensors file is a length, an index of that length, and the tensors' bytes."""
    index_end = 8 + int.from_bytes(_download_range(url, 0, 8), "little")
    index, tensors = json.loads(_download_range(url, 8, index_end)), {}
    for name in tqdm(names, desc="VGG-16", leave=False, disable=None):
        start, end = index[name]["data_offsets"]
        content = bytearray(_download_range(url, index_end + start, index_end + end))
        tensors[name] = torch.frombuffer(content, dtype=torch.float32).reshape(index[name]["shape"])
    return tensors


def _download_range(url: str, start: int, end: int) -> bytes:
    headers = build_hf_headers() | {"Range": f"bytes={start}-{end - 1}"}
    response = get_session().get(url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
    hf_raise_for_status(response)
    return response.content
