"""Measurements of speed, quality and temporal consistency."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

type StylizeFunction = Callable[[np.ndarray], np.ndarray]  # takes the HxWx3 uint8 RGB frames of one stream, in order
type StylizerFactory = Callable[[str], StylizeFunction]  # takes the path of a style image
type Row = dict[str, Any]  # of a table of results; its keys are those of `brushcam bench --json`
type Pairs = list[tuple[Path, Path]]  # a content image or a clip, and its style image
