"""The table of quality and temporal consistency."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from statistics import fmean

from brushcam.benchmarks import Row, StylizerFactory
from brushcam.benchmarks.flicker import measure_clip_flicker, measure_pan_flicker, measure_still_flicker
from brushcam.benchmarks.inputs import EVALUATION_SIDE, read_center_square, read_clip
from brushcam.core.errors import require_extra

_FLICKER_IMAGE_COUNT = 4
_PAN_MARGIN = 32
_LATE_FRAME_COUNT = 100

type Pairs = list[tuple[Path, Path]]  # a content image or a clip, and its style image


def measure_scores(
    factories: Mapping[str, StylizerFactory],
    style_paths: Sequence[Path],
    content_paths: Sequence[Path],
    clip_paths: Sequence[Path],
) -> Iterator[Row]:
    """Pair content images and clips with style images in order, repeating the styles. Clips alone need no torch."""
    image_pairs, clip_pairs = (list(zip(paths, cycle(style_paths))) for paths in (content_paths, clip_paths))
    quality_scores = _measure_quality(factories, image_pairs, clip_pairs) if image_pairs else {}
    for name, factory in factories.items():
        scores = quality_scores.get(name, {}) | _measure_flicker(factory, image_pairs, clip_pairs)
        yield {"stylizer": name} | {key: round(score, 3) for key, score in scores.items()}


def _measure_quality(factories: Mapping[str, StylizerFactory], image_pairs: Pairs, clip_pairs: Pairs) -> dict[str, Row]:
    with require_extra("torch", "scoring the quality"):
        from brushcam.benchmarks.quality import QualityEvaluator, compute_quality_scores
    evaluator = QualityEvaluator()
    pair_scores, late_gaps = defaultdict(list), defaultdict(list)
    for content_path, style_path in image_pairs:
        content, style = (evaluator.extract_features(read_center_square(path)) for path in (content_path, style_path))
        for name, factory in factories.items():
            output = evaluator.extract_features(factory(str(style_path))(content.image.copy()))
            pair_scores[name].append(compute_quality_scores(output, content, style))
    for clip_path, style_path in clip_pairs:
        frames, style_image = read_clip(clip_path, _LATE_FRAME_COUNT), read_center_square(style_path)
        for name, factory in factories.items():
            late_gaps[name].append(evaluator.measure_late_gap(factory, str(style_path), style_image, frames))
    rows = {name: {key: fmean(pair[key] for pair in pairs) for key in pairs[0]} for name, pairs in pair_scores.items()}
    for name, gaps in late_gaps.items():
        rows[name]["late_gap"] = max(gaps)
    return rows


def _measure_flicker(factory: StylizerFactory, image_pairs: Pairs, clip_pairs: Pairs) -> Row:
    samples = defaultdict(list)
    for content_path, style_path in image_pairs[:_FLICKER_IMAGE_COUNT]:
        samples["still"].append(measure_still_flicker(factory(str(style_path)), read_center_square(content_path)))
        wide_image = read_center_square(content_path, EVALUATION_SIDE + _PAN_MARGIN)
        samples["pan"].append(measure_pan_flicker(factory(str(style_path)), wide_image))
    for clip_path, style_path in clip_pairs:
        samples["clips"].append(measure_clip_flicker(factory(str(style_path)), clip_path))
    return {key: fmean(values) for key, values in samples.items()}
