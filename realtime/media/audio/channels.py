"""Choosing an audio encoder's channel layout, and routing every source channel into it."""

import re
from math import sqrt

import av
import numpy as np

_SPEAKER_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")
# AAC low-passes the LFE channel, so discrete channels need layouts without one.
_DISCRETE_AAC_LAYOUTS = (*_SPEAKER_LAYOUTS[:5], "hexagonal", "7.0", "octagonal")
_OPUS_LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.1", "7.1")  # FFmpeg permutes the channels of 5.0 and 6.1
_MAX_GAIN = 0.999999  # if every gain is 1, the pan filter remixes by speaker name instead
_UNPOSITIONED_PREFIXES = ("NONE", "UNK", "UNSD", "USR", "AMBI")


def choose_layout(source: av.AudioLayout, encoder: str) -> av.AudioLayout:
    """Return the smallest layout that keeps the channels of `source` separate, or else the largest."""
    aac_names = _DISCRETE_AAC_LAYOUTS if _is_discrete(source) else _SPEAKER_LAYOUTS
    layouts = [av.AudioLayout(name) for name in (aac_names if encoder == "aac" else _OPUS_LAYOUTS)]
    if not _is_discrete(source) and "LFE" in _list_channel_names(source):
        layouts = [layout for layout in layouts if "LFE" in _list_channel_names(layout)]
    return next((layout for layout in layouts if not mixes_channels(source, layout)), layouts[-1])


def mixes_channels(source: av.AudioLayout, target: av.AudioLayout) -> bool:
    return bool(np.count_nonzero(_compute_gains(source, target), axis=1).max() > 1)


def format_layout(layout: av.AudioLayout) -> str:
    """Return `layout` in the syntax of a filter option."""
    return re.sub(r"^(\d+) channels$", r"\1C", layout.name)


def format_pan_filter(source: av.AudioLayout, target: av.AudioLayout) -> str:
    """The resampler's own downmix is not used, because it discards the LFE and the height channels."""
    definitions = (
        f"c{target_index}=" + "+".join(f"{gains[index]:.6f}*c{index}" for index in np.flatnonzero(gains))
        for target_index, gains in enumerate(_compute_gains(source, target))
        if gains.any()
    )
    return f"pan=args={target.name}|" + "|".join(definitions)


def _compute_gains(source: av.AudioLayout, target: av.AudioLayout) -> np.ndarray:
    """Return the mixing matrix, with one row for each channel of `target`, scaled so that no row can clip."""
    gains = np.zeros((target.nb_channels, source.nb_channels))
    source_names, target_names = _list_channel_names(source), _list_channel_names(target)
    for index in range(source.nb_channels):
        if source.nb_channels == 1:
            target_indexes = _route_channel("FC", target_names)
        elif _is_discrete(source):
            target_indexes = [index % target.nb_channels]
        else:
            target_indexes = _route_channel(source_names[index], target_names)
        gains[target_indexes, index] = 1 / sqrt(len(target_indexes))
    return _MAX_GAIN * gains / max(1, gains.sum(1).max())


def _route_channel(name: str, target_names: list[str]) -> list[int]:
    """Return the indexes of the target channels that are nearest to the speaker `name`."""
    sides = "L" if name.endswith(("L", "LC")) else "R" if name.endswith(("R", "RC")) else "LR"
    candidates = [[name], [name.rstrip("2")]]  # LFE2 joins LFE
    if "F" not in name and ("B" in name or "S" in name):
        candidates += [[row + side for side in sides] for row in ("SB" if "S" in name else "BS")]
    candidates += [["F" + side for side in sides], ["FC"]]
    names = next(names for names in candidates if set(names) <= set(target_names))
    return [target_names.index(name) for name in names]


def _is_discrete(layout: av.AudioLayout) -> bool:
    """Return whether channels are routed by index. One or two may be a stem of a mix, labeled LFE for example."""
    names = _list_channel_names(layout)
    return layout.nb_channels <= 2 or not names or any(name.startswith(_UNPOSITIONED_PREFIXES) for name in names)


def _list_channel_names(layout: av.AudioLayout) -> list[str]:
    return [channel.name for channel in layout.channels]
