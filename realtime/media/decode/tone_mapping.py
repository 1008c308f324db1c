"""HDR to SDR, as a lookup table for FFmpeg's `lut3d` filter.

FFmpeg's own conversion takes seconds to start, cannot be interrupted meanwhile, and gives a dark result.
"""

import atexit
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

# FFmpeg's codes for the two transfer functions.
PQ = 16
HLG = 18

_LUT_SIZE = 33
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.5  # of reference white; darker tones are left as they are
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_P3_TO_BT709 = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
_GAMUT_MATRICES = {1: np.eye(3), 12: _P3_TO_BT709}  # by FFmpeg's code for the primaries; any other is BT.2020


def _convert_to_nits(signal: np.ndarray, transfer: int) -> np.ndarray:
    """The ITU-R BT.2100 EOTF of Nx3 signals in 0..1. HLG assumes a 1000-nit display."""
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene * (scene @ _BT2020_LUMINANCE)[:, None] ** 0.2


def _convert_to_sdr(signal: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    matrix = _GAMUT_MATRICES.get(primaries, _BT2020_TO_BT709)
    luminance = np.maximum(_convert_to_nits(signal, transfer) @ matrix.T, 0) / _REFERENCE_WHITE_NITS
    # Channel by channel, so that highlights desaturate towards white.
    excess = np.maximum(luminance - _KNEE, 0) / (1 - _KNEE)
    return (np.minimum(luminance, _KNEE) + (1 - _KNEE) * excess / (1 + excess)) ** (1 / 2.4)


@cache
def create_tone_mapping_filter(transfer: int, primaries: int) -> str:
    signals = np.indices([_LUT_SIZE] * 3).reshape(3, -1)[::-1].T / (_LUT_SIZE - 1)  # red varies fastest
    with tempfile.NamedTemporaryFile("w", suffix=".cube", delete=False) as file:
        table = _convert_to_sdr(signals, transfer, primaries)
        np.savetxt(file, table, "%.4f", header=f"LUT_3D_SIZE {_LUT_SIZE}", comments="")
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return "lut3d=file=" + "".join(f"\\{character}" if character in "\\':=" else character for character in file.name)
