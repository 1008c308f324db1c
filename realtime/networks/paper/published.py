"""Reading the weights that pytorch-AdaIN publishes, without running any code from their files."""

import zipfile
from pathlib import Path

import torch
from torch import nn

from brushcam.core.errors import BrushcamError, wrap_errors
from brushcam.networks.paper.legacy_format import read_legacy_state
from brushcam.networks.paper.module import PaperModule
from brushcam.networks.paper.network import Variant, list_convolutions


def load_published_weights(encoder_path: Path, decoder_path: Path) -> PaperModule:
    module = PaperModule(Variant(depth=19))
    _load_sequential_state(module.network.encoder, encoder_path)
    _load_sequential_state(module.network.decoder, decoder_path)
    return module


def _load_sequential_state(module: nn.Module, path: Path) -> None:
    """The file is an `nn.Sequential`'s state, which may have more layers than `module`."""
    with wrap_errors(f"cannot read {path}"), path.open("rb") as file:
        try:
            is_legacy, layers = not zipfile.is_zipfile(path), list_convolutions(module)
            state = read_legacy_state(file) if is_legacy else torch.load(file, "cpu", weights_only=True)
            indices = sorted({int(name.partition(".")[0]) for name in state})[: len(layers)]
            for layer, index in zip(layers, indices, strict=True):
                layer.load_state_dict({part: state[f"{index}.{part}"] for part in ("weight", "bias")})
        except Exception as error:
            raise BrushcamError(f"{path} is damaged, or is not that file as pytorch-AdaIN publishes it") from error
