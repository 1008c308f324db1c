"""The block of a small vision transformer, for the frozen networks of training and scoring."""

from collections.abc import Mapping

from torch import Tensor, nn

TOKEN_WIDTH = 384
_HEAD_COUNT = 6
_TORCH_PREFIXES = {
    "attn.qkv": "self_attn.in_proj_",
    "attn.proj": "self_attn.out_proj.",
    "mlp.fc1": "linear1.",
    "mlp.fc2": "linear2.",
    "norm1": "norm1.",
    "norm2": "norm2.",
}


def create_transformer_block(weights: Mapping[str, Tensor]) -> nn.Module:
    """Return a frozen pre-norm block. `weights` has timm's names, such as `attn.qkv.weight`."""
    block = nn.TransformerEncoderLayer(
        TOKEN_WIDTH, _HEAD_COUNT, 4 * TOKEN_WIDTH, 0, "gelu", layer_norm_eps=1e-6, batch_first=True, norm_first=True
    )
    block.load_state_dict(
        {
            prefix + kind: weights[f"{name}.{kind}"]
            for name, prefix in _TORCH_PREFIXES.items()
            for kind in ("weight", "bias")
        }
    )
    return block.eval().requires_grad_(False)
