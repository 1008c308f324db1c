"""Letterbox and pillarbox detection, and the classification of what lies inside the bars.

Frames are HxWx3 uint8, and levels are 8-bit values of the largest channel.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from brushcam.core.frame import Size
from brushcam.imaging.boxes import Box, merge_boxes
from brushcam.imaging.color import compute_levels

MAX_BLACK_LEVEL = 12  # compression leaves bars slightly above zero
_MIN_LIT_EDGE = 0.9  # the lit fraction of an outermost line that rules out bars
_SAMPLE_COUNT = 96  # pixels read along each line
_EDGE_WIDTH = 3  # lines over which scaling and compression spread the edge of a bar
_CONTENT_MARGIN = 6  # levels above a bar's black level at which content starts
_MIN_STROKE_LEVEL = 32  # thin content below this level is compression noise
# Fractions of the frame's short edge.
_MAX_STROKE_WIDTH = 0.03
_MAX_TEXT_LINE_HEIGHT = 0.2
_MIN_STROKE_ENERGY = 0.7  # fraction of a caption's summed levels that lies on its strokes
_MAX_INSETS_PER_BAR = 4  # each inset costs one inference, so more than this are merged

BarSizes = tuple[int, int]  # top and bottom, or left and right, in pixels


@dataclass(frozen=True)
class Letterbox:
    """The layout of one frame, which is also the state that `detect_letterbox` takes for the next."""

    frame_shape: tuple[int, int]  # height, width
    active_area: Box
    insets: tuple[Box, ...] = ()  # images inside the bars, which must be stylized
    captions: tuple[Box, ...] = ()
    black_level: int = 0

    @property
    def frame_size(self) -> Size:
        return self.frame_shape[1], self.frame_shape[0]

    @property
    def has_bars(self) -> bool:
        return self.active_area != (0, 0, *self.frame_shape)


def detect_letterbox(frame: np.ndarray, previous: Letterbox | None = None) -> Letterbox:
    """Return the layout of `frame`. `previous` keeps the bars through dark scenes, and is None for a first frame."""
    height, width = frame.shape[:2]
    if previous is None or previous.frame_shape != (height, width):
        previous = Letterbox((height, width), Box(0, 0, height, width))
    known = previous.active_area
    top, bottom = _track_bars(frame, 0, (known.top, height - known.bottom))
    left, right = _track_bars(frame, 1, (known.left, width - known.right))
    active = Box(top, left, height - bottom, width - right)
    candidates = (
        Box(0, 0, active.top, width),
        Box(active.bottom, 0, height, width),
        Box(active.top, 0, active.bottom, active.left),
        Box(active.top, active.right, active.bottom, width),
    )
    bars = [bar for bar in candidates if bar.area]
    if not bars:
        return Letterbox((height, width), active)
    samples = np.concatenate([frame[bar.slices][::16, ::16, 1].ravel() for bar in bars])
    black_level = min(int(np.sort(samples)[samples.size // 4]), MAX_BLACK_LEVEL)
    insets: list[Box] = []
    captions: list[Box] = []
    for bar in bars:
        bar_insets, bar_captions = _classify_content(frame, bar, active, black_level)
        insets += [_stabilize_inset(inset, previous.insets, bar) for inset in bar_insets]
        captions += bar_captions
    return Letterbox((height, width), active, tuple(dict.fromkeys(insets)), tuple(captions), black_level)


def detect_empty_bars(rows: np.ndarray, columns: np.ndarray, previous: Letterbox | None) -> Letterbox:
    """Return the layout from 2xN profiles: each line's fraction above `MAX_BLACK_LEVEL`, and its peak level.

    A caption cannot be told from an inset here, so bars with any content are part of the active area.
    """
    shape = rows.shape[1], columns.shape[1]
    known = previous.active_area if previous and previous.frame_shape == shape else Box(0, 0, *shape)
    spans, peaks = [], []
    for (fractions, line_peaks), start, stop in zip((rows, columns), known[:2], known[2:], strict=True):
        first, last = 0, 0
        if max(fractions[0], fractions[-1]) <= _MIN_LIT_EDGE:
            first, last = _choose_bars(fractions, _find_bars(fractions), (start, len(fractions) - stop))
        spans.append((first, len(fractions) - last))
        peaks += [line_peaks[: max(0, first - _EDGE_WIDTH)], line_peaks[::-1][: max(0, last - _EDGE_WIDTH)]]
    bar_peaks = np.concatenate(peaks)
    black_level = min(int(bar_peaks.min()), MAX_BLACK_LEVEL) if bar_peaks.size else 0
    if bar_peaks.max(initial=0) > black_level + _CONTENT_MARGIN:
        return Letterbox(shape, Box(0, 0, *shape))
    (top, bottom), (left, right) = spans
    return Letterbox(shape, Box(top, left, bottom, right), black_level=black_level)


def render_bars(frame: np.ndarray, letterbox: Letterbox) -> np.ndarray:
    """Return a uniformly black frame with the captions' strokes, which are the only pixels copied from `frame`."""
    output = np.full_like(frame, letterbox.black_level)
    for caption in letterbox.captions:
        source = frame[caption.slices]
        strokes = _find_strokes(compute_levels(source))
        output[caption.slices] = cv2.copyTo(source, strokes, output[caption.slices].copy())
    return output


def _track_bars(frame: np.ndarray, axis: int, known: BarSizes) -> BarSizes:
    """Return the sizes of the bars at both ends of `axis`."""
    lines = frame.swapaxes(0, axis)
    step = max(1, lines.shape[1] // _SAMPLE_COUNT)
    if any((lines[index, ::step].max(1) > MAX_BLACK_LEVEL).mean() > _MIN_LIT_EDGE for index in (0, -1)):
        return 0, 0
    size = (len(lines), _SAMPLE_COUNT) if axis else (_SAMPLE_COUNT, len(lines))
    levels = compute_levels(cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST))
    levels = cv2.transpose(levels) if axis else levels
    lit_fractions = _compute_lit_fractions(levels, MAX_BLACK_LEVEL)
    detected = _find_bars(lit_fractions)
    if detected is None and known == (0, 0) and levels.mean() < 2 * MAX_BLACK_LEVEL:
        # Early in a fade-in, the active area is itself below MAX_BLACK_LEVEL.
        detected = _find_bars(_compute_lit_fractions(levels, 1))
    return _choose_bars(lit_fractions, detected, known)


def _compute_lit_fractions(levels: np.ndarray, threshold: int) -> np.ndarray:
    return cv2.reduce((levels > threshold).view(np.uint8), 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()


def _choose_bars(lit_fractions: np.ndarray, detected: BarSizes | None, known: BarSizes) -> BarSizes:
    if detected and max(abs(detected[0] - known[0]), abs(detected[1] - known[1])) > _EDGE_WIDTH:
        return detected
    if all(_is_bar(end, bar_size) for end, bar_size in zip((lit_fractions, lit_fractions[::-1]), known, strict=True)):
        return known
    return detected or (0, 0)


def _is_bar(lit_fractions: np.ndarray, bar_size: int) -> bool:
    """Return whether the first `bar_size` lines are nearly black, or hold only content apart from the active area."""
    if not bar_size:
        return False
    lit_fraction = lit_fractions[:bar_size].mean()
    return bool(lit_fraction < 0.2 or (lit_fraction < 0.6 and lit_fractions[max(0, bar_size - _EDGE_WIDTH)] < 0.1))


def _find_bars(lit_fractions: np.ndarray) -> BarSizes | None:
    """Bars have similar sizes and straight edges, unlike a dark backdrop, a caption or an inset."""
    first_edges, last_edges = _find_edges(lit_fractions), _find_edges(lit_fractions[::-1])
    pairs = [
        (first_score + last_score, -first - last, first, last)
        for first, first_score in first_edges
        for last, last_score in last_edges
        if abs(first - last) <= 4 + max(first, last) // 4
    ]
    if pairs:
        return max(pairs)[2:]
    # An inset can hide most of one bar's edge, whose remainder must then mirror an empty bar.
    for edges, profile in ((first_edges, lit_fractions), (last_edges, lit_fractions[::-1])):
        for size, _ in edges:
            if size > 4 * _EDGE_WIDTH and profile[:size].mean() < 0.02:
                mirrored = profile[::-1][size - 2 * _EDGE_WIDTH : size + 2 * _EDGE_WIDTH]
                steps = np.diff(mirrored)
                if steps.max() > 0.1 and mirrored[-1] > 0.5:
                    sizes = size, size - 2 * _EDGE_WIDTH + int(steps.argmax()) + 1
                    return sizes if profile is lit_fractions else sizes[::-1]
    return None


def _find_edges(lit_fractions: np.ndarray) -> list[tuple[int, float]]:
    """Return (index, score) for the lines in the first half at which an active area could start."""
    half = len(lit_fractions) // 2
    if half <= _EDGE_WIDTH or lit_fractions.max() - lit_fractions.min() < 0.45:
        return []
    inner = np.maximum.reduce([lit_fractions[offset : half + offset] for offset in range(1, _EDGE_WIDTH + 1)])
    steps = inner - lit_fractions[:half]
    rises = np.diff(lit_fractions[: half + 1])
    edges = []
    previous_index = -_EDGE_WIDTH
    for index in (np.flatnonzero((steps > 0.45) & (inner > 0.5) & (rises > 0.02)) + 1).tolist():
        outer = lit_fractions[:index]
        if index >= 2 and index - previous_index >= _EDGE_WIDTH and outer.mean() < 0.5:
            # Lines of text also start with a step, but end again; the active area continues to the center.
            edges.append((index, float(steps[index - 1] + lit_fractions[index:half].mean() - outer.mean())))
            previous_index = index
    return edges


def _classify_content(frame: np.ndarray, bar: Box, active: Box, black_level: int) -> tuple[list[Box], list[Box]]:
    """Return the insets and the captions in `bar`."""
    image = frame[bar.slices]
    threshold = black_level + _CONTENT_MARGIN
    if cv2.norm(image, cv2.NORM_INF) <= threshold:
        return [], []
    levels = compute_levels(image)
    # The lines next to the active area contain its blurred edge.
    rows = slice(max(0, active.top - _EDGE_WIDTH - bar.top), max(0, active.bottom + _EDGE_WIDTH - bar.top))
    columns = slice(max(0, active.left - _EDGE_WIDTH - bar.left), max(0, active.right + _EDGE_WIDTH - bar.left))
    levels[rows, columns] = 0
    short_edge = min(frame.shape[:2])
    stroke_width = max(7, round(_MAX_STROKE_WIDTH * short_edge))
    content = cv2.threshold(levels, threshold, 255, cv2.THRESH_BINARY)[1]
    insets, captions = [], []
    for box in _group_content(content, stroke_width):
        if levels[box.slices].max() < _MIN_STROKE_LEVEL and not _contains_square(content[box.slices], stroke_width):
            continue
        if _is_text(np.maximum(levels[box.slices], black_level) - black_level, stroke_width, short_edge):
            captions.append(_offset_box(box, bar))
        else:
            inset = _offset_box(_offset_box(_trim_noise(content[box.slices]), box), bar)
            insets.append(_extend_to_active_area(inset, active, bar))
    return [merge_boxes(insets)] if len(insets) > _MAX_INSETS_PER_BAR else insets, captions


def _trim_noise(content: np.ndarray) -> Box:
    """Return the bounding box of `content` without the compression ringing around it."""
    opened = cv2.morphologyEx(content, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8), borderValue=(0,))
    # An inset that consists of thin lines has no solid part to keep.
    is_solid = 2 * cv2.countNonZero(opened) > cv2.countNonZero(content)
    left, top, width, height = cv2.boundingRect(opened if is_solid else content)
    return Box(top, left, top + height, left + width)


def _extend_to_active_area(inset: Box, active: Box, bar: Box) -> Box:
    """Close the gap that ignoring _EDGE_WIDTH lines leaves in an inset that overlaps the active area."""
    return Box(
        bar.top if inset.top == active.bottom + _EDGE_WIDTH else inset.top,
        max(bar.left, active.right) if inset.left == active.right + _EDGE_WIDTH else inset.left,
        bar.bottom if inset.bottom == active.top - _EDGE_WIDTH else inset.bottom,
        min(bar.right, active.left) if inset.right == active.left - _EDGE_WIDTH else inset.right,
    )


def _group_content(content: np.ndarray, gap: int) -> list[Box]:
    """Return the bounding boxes of the nonzero pixels, split at empty rows and columns at least `gap` wide."""
    boxes = []
    for top, bottom in _find_runs(content.max(1), gap):
        for left, right in _find_runs(content[top:bottom].max(0), gap):
            for start, stop in _find_runs(content[top:bottom, left:right].max(1), gap):
                boxes.append(Box(top + start, left, top + stop, right))
    return boxes


def _find_runs(values: np.ndarray, gap: int) -> list[tuple[int, int]]:
    """Return (start, stop) for the runs of nonzero values that at least `gap` zeros separate."""
    indices = np.flatnonzero(values)
    if not indices.size:
        return []
    return [(int(run[0]), int(run[-1]) + 1) for run in np.split(indices, np.flatnonzero(np.diff(indices) > gap) + 1)]


def _contains_square(mask: np.ndarray, side: int) -> bool:
    eroded = cv2.erode(mask, np.ones((side, side), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return cv2.countNonZero(eroded) > 0


def _is_text(levels: np.ndarray, stroke_width: int, short_edge: int) -> bool:
    """Text is lines of thin strokes on black. Anything else counts as an image, so that it is stylized."""
    peak = int(levels.max())
    if peak < _MIN_STROKE_LEVEL or _contains_square((levels > peak // 6).view(np.uint8), stroke_width):
        return False
    strokes = _find_strokes(levels)
    line_height = max(stop - start for start, stop in _find_runs((levels > peak // 2).any(1), 1))
    stroke_energy = cv2.sumElems(cv2.bitwise_and(levels, strokes))[0] / cv2.sumElems(levels)[0]
    return line_height <= _MAX_TEXT_LINE_HEIGHT * short_edge and stroke_energy >= _MIN_STROKE_ENERGY


def _find_strokes(levels: np.ndarray) -> np.ndarray:
    """Return a 0 or 255 mask of the brightest pixels and their antialiased outline."""
    cores = cv2.threshold(levels, int(levels.max()) // 3, 255, cv2.THRESH_BINARY)[1]
    return cv2.dilate(cores, np.ones((3, 3), np.uint8))


def _stabilize_inset(inset: Box, previous_insets: tuple[Box, ...], bar: Box) -> Box:
    """Reuse an earlier box, since a dark inset's outline varies and each new size resets temporal smoothing."""
    for previous in previous_insets:
        merged = merge_boxes([inset, previous])
        if inset.area > 0.8 * merged.area and merge_boxes([merged, bar]) == bar:
            return merged
    return inset


def _offset_box(box: Box, parent: Box) -> Box:
    return Box(box.top + parent.top, box.left + parent.left, box.bottom + parent.top, box.right + parent.left)
