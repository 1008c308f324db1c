import pytest
import torch
from safetensors.torch import save_file

from brushcam import BrushcamError
from brushcam.networks.registry import DEFAULT_DEIT
from brushcam.training.data.tensors import convert_to_batch
from brushcam.training.data.tuning_images import read_installed_image
from brushcam.training.losses.tokens import TokenLoss

CPU = torch.device("cpu")


def read_crop(name, side, offset=0):
    return convert_to_batch(read_installed_image(name)[offset : offset + side, offset : offset + side], CPU)


@pytest.mark.parametrize(("crop_side", "style_side"), [(64, 96), (176, 320), (400, 384)])
def test_each_style_is_compared_with_its_own_image_and_content(crop_side, style_side):
    torch.manual_seed(0)
    loss, names = TokenLoss(DEFAULT_DEIT, crop_side, CPU, torch.float32), ("gravel.png", "ihc.png")
    targets = loss.compute_targets(torch.cat([read_crop(name, style_side) for name in names * 2]))
    sources = torch.stack([read_crop(name, crop_side, offset=16) for name in names])
    # Styles 0 and 1 share the first content, and 2 and 3 the second. Only outputs 0 and 3 match their style.
    outputs = sources.repeat_interleave(2, 0)
    terms, content_term = loss.compare_tokens(outputs, sources, targets)
    assert content_term.abs().max() < 1e-4
    for name in ("token_mean", "token_nearest"):
        assert terms[name][[0, 3]].max() < terms[name][[1, 2]].min()
    assert loss.compare_tokens(outputs.flip(0), sources, targets)[1].min() > 0.01  # a distance over 0.5


def test_directory_with_another_network_is_rejected(tmp_path):
    save_file({"features.0.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(BrushcamError, match="does not hold DeiT-S"):
        TokenLoss(str(tmp_path), 64, CPU, torch.float32)
