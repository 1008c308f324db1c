"""Loading a published network's whole weights file."""

import logging
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor

from brushcam.core.errors import wrap_errors

_FILE = "model.safetensors"
_MAX_TIMEOUT_SECONDS = 3600

logger = logging.getLogger(__name__)


def load_pretrained_weights(source: str, megabytes: int) -> dict[str, Tensor]:
    """`source` is a directory with `model.safetensors`, or a model on Hugging Face. Raises `BrushcamError`."""
    with wrap_errors(f"cannot load {source}", Exception):
        if Path(source).is_dir():
            return load_file(Path(source, _FILE))
        if isinstance(cached_path := try_to_load_from_cache(source, _FILE), str):
            return load_file(cached_path)
        logger.info("fetching %d MB of %s from Hugging Face, once", megabytes, source)
        # httpcore2 raises OverflowError for a timeout of weeks, which the environment may set to mean none.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
        return load_file(hf_hub_download(source, _FILE))
