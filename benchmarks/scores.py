"""The table of quality and temporal consistency."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from brushcam.benchmarks import Row, StylizerFactory
from brushcam.benchmarks.flicker import measure_flicker
from brushcam.core.errors import require_extra


def measure_scores(
    factories: Mapping[str, StylizerFactory], style_paths: list[Path], image_paths: list[Path], clips: Sequence[Path]
) -> Iterator[Row]:
    """Pair content images and clips with style images in order, repeating the styles. Clips alone need no torch."""
    image_pairs, clip_pairs = (list(zip(paths, cycle(style_paths))) for paths in (image_paths, clips))
    quality_scores = {}
    if image_pairs:
        with require_extra("torch", "scoring the quality"):
            from brushcam.benchmarks.quality import measure_quality
        quality_scores = measure_quality(factories, image_pairs, clip_pairs)
    for name, factory in factories.items():
        scores = quality_scores.get(name, {}) | measure_flicker(factory, image_pairs, clip_pairs)
        yield {"stylizer": name} | {key: round(score, 3) for key, score in scores.items()}
