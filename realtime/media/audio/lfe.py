"""Detecting discrete audio channels that are labeled as surround, which is FFmpeg's default for six or eight."""

from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.stream import Discard

_PROBE_SECONDS = 30
_LFE_CUTOFF_HERTZ = 300  # about where AAC low-passes the LFE channel
_MIN_POWER_FRACTION = 0.25  # above the cutoff; even an unfiltered LFE channel has much less
_MIN_POWER = 1e-6  # -60 dBFS, which excludes dither


def has_full_band_lfe(path: Path, stream: av.AudioStream) -> bool:
    """Whether the channel labeled LFE has audible content above the LFE band, at the beginning of the file."""
    names = [channel.name for channel in stream.cctx.layout.channels]
    if "LFE" not in names:
        return False
    rate = stream.cctx.rate
    resampler = av.AudioResampler("fltp", stream.cctx.layout, rate, frame_size=rate // 4)
    powers = []  # of each block: in total, and above the cutoff
    with suppress(av.FFmpegError, ValueError), av.open(f"file:{path}") as container:  # the reader reports damage
        for other in container.streams:
            other.discard = Discard.default if other.index == stream.index else Discard.all
        frames = container.decode(audio=[audio.index for audio in container.streams.audio].index(stream.index))
        for block in (block for frame in frames for block in resampler.resample(frame)):
            samples = block.to_ndarray()[names.index("LFE")]
            spectrum = 2 * np.abs(np.fft.rfft(samples * np.hanning(len(samples)), norm="forward")) ** 2
            powers.append((spectrum.sum(), spectrum[_LFE_CUTOFF_HERTZ * len(samples) // rate :].sum()))
            if len(powers) * len(samples) >= _PROBE_SECONDS * rate:
                break
    total_power, high_power = np.mean(powers or [(0, 0)], axis=0)
    return bool(high_power > max(_MIN_POWER, _MIN_POWER_FRACTION * total_power))
