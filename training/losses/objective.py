"""The fast architecture's whole objective, for the predictor and for tuned styles alike."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from brushcam.imaging.noise import NOISE_STRIDE
from brushcam.networks.fast.network import FastNetwork
from brushcam.training.data.augmentation import add_sensor_noise, sample_noise_fields
from brushcam.training.loop import Metrics
from brushcam.training.losses.content import FEATURE_TERMS, compare_pixels, compute_decorrelation, measure_skin_marks
from brushcam.training.losses.loss_network import LossNetwork, compute_tap_moments
from brushcam.training.losses.style import StyleLoss, StyleTargets, compare_contrast, compare_palettes
from brushcam.training.losses.temporal import MAX_SHIFT, compute_temporal_loss
from brushcam.training.losses.tokens import TokenLoss

ROW_COUNT = 2  # content images for each style; pooling over them lets each keep its own character
DISCRIMINATOR_WEIGHT = 0.2
_WEAKENED_PROBABILITY, _BLENDED_PROBABILITY = 0.08, 0.05
_MIN_GATE = 0.4  # on average; a style otherwise closes the gate, and repeats one motif of its own


class Targets(NamedTuple):
    features: StyleTargets
    tokens: Tensor


class _Mixture(NamedTuple):
    """A random strength and a random blend for each style, so that those controls are trained too."""

    strength: Tensor
    partner_weight: Tensor
    partner_indices: Tensor

    def mix_values(self, values: Tensor, at_zero_strength: Tensor) -> Tensor:
        shape = (-1, *[1] * (values.ndim - 1))
        blended = torch.lerp(values, values.index_select(0, self.partner_indices), self.partner_weight.view(shape))
        return torch.lerp(at_zero_strength, blended, self.strength.view(shape))


def _sample_mixture(style_count: int, device: torch.device) -> _Mixture:
    draws = torch.rand(4, style_count, device=device)
    partner_indices = torch.randint(style_count, (style_count,), device=device)
    is_blended = (draws[2] < _BLENDED_PROBABILITY) & (partner_indices != torch.arange(style_count, device=device))
    return _Mixture(
        torch.where(draws[0] < _WEAKENED_PROBABILITY, draws[1].sqrt(), 1.0),
        torch.where(is_blended, draws[3], 0.0),
        partner_indices,
    )


class Objective(nn.Module):
    """`weights` has the keys of `FAST_WEIGHTS` for each of the S styles in a batch."""

    def __init__(
        self, loss_network: LossNetwork, token_loss: TokenLoss, weights: Sequence[Mapping[str, float]]
    ) -> None:
        super().__init__()
        self.style_loss, self._token_loss, self._names = StyleLoss(loss_network), token_loss, list(weights[0])
        table = [[float(style_weights[name]) for style_weights in weights] for name in self._names]
        self.weights = nn.Buffer(torch.tensor(table), persistent=False)

    def compute_targets(self, style_images: Tensor) -> Targets:
        return Targets(self.style_loss.compute_targets(style_images), self._token_loss.compute_targets(style_images))

    def forward(
        self,
        network: FastNetwork,
        vectors: Tensor,
        identity_vector: Tensor,
        targets: Targets,
        contents: Tensor,
        layers: Tensor | None,
    ) -> tuple[Tensor, Metrics]:
        """`contents` holds ROW_COUNT * K images, `MAX_SHIFT` larger than the crop. K divides S.

        `layers` holds S x ROW_COUNT texture layers of that size, or is None for a network with no texture branch.
        """
        loss_network, weights = self.style_loss.loss_network, dict(zip(self._names, self.weights, strict=True))
        style_count, column_count, side = len(vectors), len(contents) // ROW_COUNT, contents.shape[2] - MAX_SHIFT
        clean, style_images = contents[:, :, :side, :side], targets.features.images

        def group_by_column(values: Tensor) -> Tensor:
            return values.unflatten(0, (ROW_COUNT, column_count)).transpose(0, 1)

        def repeat_for_styles(values: Tensor) -> Tensor:
            """From ROW_COUNT * K to S x ROW_COUNT."""
            return group_by_column(values).repeat_interleave(style_count // column_count, 0)

        mixture = _sample_mixture(style_count, vectors.device)
        vectors = mixture.mix_values(vectors, identity_vector)
        if layers is not None:
            layers = mixture.mix_values(layers, layers.new_zeros(()))
        cropped_layers = None if layers is None else layers[..., :side, :side].transpose(0, 1)
        noise_fields = sample_noise_fields(len(contents), contents.shape[2] // NOISE_STRIDE + 2, vectors.device)
        noise = noise_fields[:, :, 1 : side // NOISE_STRIDE + 1, 1 : side // NOISE_STRIDE + 1]
        features = network.encode_content(add_sensor_noise(clean), loss_network.dtype)
        images, gates = network.decode_grid(features, vectors, noise, ROW_COUNT, cropped_layers)
        outputs = images.transpose(0, 1).contiguous()
        clamped = outputs + (outputs.clamp(0, 1) - outputs).detach()
        taps, sources = loss_network.extract_features(clamped.flatten(0, 1)), repeat_for_styles(clean)

        with torch.no_grad():
            content_taps, target_moments = loss_network.extract_features(clean), []
            for of_style, of_content in zip(
                targets.features.moments, compute_tap_moments(content_taps, len(clean)), strict=True
            ):
                pairs = zip(of_style, of_content, strict=True)
                gram, mean = (mixture.mix_values(style, repeat_for_styles(content).mean(1)) for style, content in pairs)
                target_moments.append((gram, mean))
        terms = self.style_loss.compare_moments(taps, target_moments, weights["depth_tilt"])

        # A mixture has no image of its own to take samples from.
        is_pure = ((mixture.strength == 1) & (mixture.partner_weight == 0)).float()
        sampled_terms = self.style_loss.compare_samples(taps, targets.features)
        sampled_terms["palette"] = compare_palettes(clamped, style_images)
        sampled_terms["contrast"] = compare_contrast(clamped, style_images)
        token_terms, terms["token_content"] = self._token_loss.compare_tokens(
            clamped, group_by_column(clean), targets.tokens
        )
        terms |= {name: is_pure * term for name, term in (sampled_terms | token_terms).items()}

        for name, depth in FEATURE_TERMS.items():
            scale = self.style_loss.channel_scales[depth].to(loss_network.dtype)
            actual = (taps[depth] * scale).reshape(style_count, ROW_COUNT, -1, len(scale))
            target = repeat_for_styles((content_taps[depth] * scale).flatten(1, 2))
            terms[name] = compute_decorrelation(actual, target, 0.05).mean((1, 2))
        terms |= compare_pixels(clamped, sources, style_images)
        if gates is not None and layers is not None:
            terms["skin_marks"] = measure_skin_marks(gates.transpose(0, 1), layers[..., :side, :side], sources)
            has_layer = is_pure * layers.flatten(1).any(1)
            terms["gate"] = has_layer * (_MIN_GATE - gates.mean((0, 2, 3, 4))).relu().square()

        first_row = (
            contents[:column_count],
            noise_fields[:column_count],
            outputs[:, 0],
            None if layers is None else layers[:, 0],
        )
        terms["temporal"] = compute_temporal_loss(network, vectors, *first_row, loss_network.dtype)
        terms["gamut"] = (outputs - clamped.detach()).abs().mean((1, 2, 3, 4))
        terms["pixel"] = (1 - mixture.strength) * (outputs - sources).abs().mean((1, 2, 3, 4))
        if identity_vector.requires_grad:
            reconstruction = network.decode_grid(features, identity_vector, noise, len(clean)).images[:, 0]
            terms["identity"] = (reconstruction - clean).abs().mean().expand(style_count)
        return sum_terms(terms, weights)


def sum_terms(terms: Mapping[str, Tensor], weights: Mapping[str, Tensor | float]) -> tuple[Tensor, Metrics]:
    """Return the weighted sum, averaged over the styles, and each term's mean."""
    weights = {**weights, "discriminator": DISCRIMINATOR_WEIGHT}
    loss = torch.stack([weights[name] * term for name, term in terms.items()]).sum(0).mean()
    means = torch.stack(list(terms.values())).detach().mean(1)
    return loss, dict(zip(terms, means, strict=True))
