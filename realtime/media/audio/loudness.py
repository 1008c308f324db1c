"""`LoudnessMeter`: the level of a sound in each band, limited so that an image that follows it does not strobe."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, inf

import av
import numpy as np

from brushcam.media.audio.pcm import SAMPLE_RATE

BANDS = {"all": (20, 20_000), "bass": (20, 200), "mid": (200, 4000), "treble": (4000, 20_000)}  # in hertz
STEP_SECONDS = 0.01  # between two levels
_STEP_SAMPLES = round(STEP_SECONDS * SAMPLE_RATE)
_WINDOW = np.hanning(2048).astype(np.float32)  # two periods of a kick drum
_FREQUENCIES = np.fft.rfftfreq(len(_WINDOW), 1 / SAMPLE_RATE)
# From a power spectrum to each band's mean square.
_BAND_WEIGHTS = np.column_stack([(low <= _FREQUENCIES) & (high > _FREQUENCIES) for low, high in BANDS.values()])
_BAND_WEIGHTS = np.asarray(2 * _BAND_WEIGHTS / (len(_WINDOW) * np.square(_WINDOW).sum()), np.float32)

_RELEASE_FACTOR = exp(-STEP_SECONDS / 0.2)
# Too slow to see. A strength that repeats for a few frames would make a backend open a session for that one value.
_HOLD_FACTOR = 1 - 1e-5
_PEAK_DECAY_FACTOR = exp(-STEP_SECONDS / 20)
_MIN_PEAK = 0.01  # -40 dBFS, so that a quiet room's noise is not amplified to full level
_MIN_RISE = 0.15  # a weaker sound would delay the beat after it
_MIN_RISE_INTERVAL_SECONDS = 0.35  # WCAG 2.3.1 allows three flashes in a second


@dataclass
class EnvelopeFollower:
    """Rises at once and falls gradually. Once it has fallen, it rises again only after an interval."""

    level: float = 0
    seconds_since_rise: float = inf
    has_fallen: bool = False
    peak: float = _MIN_PEAK  # the amplitude that gives level 1

    def add_amplitude(self, amplitude: float) -> float:
        """Advance by `STEP_SECONDS`, and return the level in 0..1."""
        self.peak = max(amplitude, self.peak * _PEAK_DECAY_FACTOR, _MIN_PEAK)
        self.seconds_since_rise += STEP_SECONDS
        target = amplitude / self.peak
        can_flash = target > self.level + _MIN_RISE and self.seconds_since_rise > _MIN_RISE_INTERVAL_SECONDS
        if target < self.level:
            self.level, self.has_fallen = max(target, self.level * _RELEASE_FACTOR), True
        elif target > self.level and (can_flash or not self.has_fallen):
            self.level, self.seconds_since_rise, self.has_fallen = target, 0, False
        elif self.has_fallen:
            self.level *= _HOLD_FACTOR
        return self.level


class LoudnessMeter:
    """Each level depends only on the sound before it. With `starts_loud`, the levels have just risen to 1."""

    def __init__(self, starts_loud: bool = False) -> None:
        self._followers = [EnvelopeFollower(1, 0) if starts_loud else EnvelopeFollower() for _ in BANDS]
        self._samples = np.zeros(len(_WINDOW) - _STEP_SAMPLES, np.float32)

    def get_level(self, band: str) -> float:
        return self._followers[list(BANDS).index(band)].level

    def add_samples(self, samples: np.ndarray) -> np.ndarray:
        """Return a row for each step that `samples` complete, with the level of each of `BANDS` at its end."""
        self._samples = np.concatenate([self._samples, samples], dtype=np.float32)
        if len(self._samples) < len(_WINDOW):
            return np.zeros((0, len(BANDS)), np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(self._samples, len(_WINDOW))[::_STEP_SAMPLES]
        self._samples = self._samples[len(windows) * _STEP_SAMPLES :]
        power = np.square(np.abs(np.fft.rfft(windows * _WINDOW)))
        amplitudes = np.sqrt(np.einsum("wf,fb->bw", power, _BAND_WEIGHTS))  # BLAS would wake its own threads
        pairs = zip(self._followers, amplitudes.tolist(), strict=True)
        return np.array([list(map(follower.add_amplitude, row)) for follower, row in pairs], np.float32).T


def convert_to_mono(packets: Iterable[av.Packet]) -> np.ndarray:
    """Return the samples of consecutive PCM packets, as float32 in -1..1."""
    samples = np.frombuffer(b"".join(map(bytes, packets)), np.int16).astype(np.float32)
    return (samples[::2] + samples[1::2]) / 2**16
