"""`stylize_image` and `stylize_video` name the parameter and the value of each invalid argument."""

from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
from fakes import create_fake_stylizer

from brushcam import stylize_image, stylize_video
from brushcam.core.errors import InvalidArgumentError

COMMON_CASES = [
    ("source", np.zeros((2, 2, 3), np.uint8), "array("),
    ("source", None, "None"),
    ("source", "a\0b", r"'a\x00b'"),
    ("output", 3, "3"),
    ("output", "", "''"),
    ("style", 3, "3"),
    ("overwrite", "no", "'no'"),
    ("alhpa", 1, "=1"),
    ("alpha", nan, "nan"),
    ("device", "gpu", "'gpu'"),
]
VIDEO_CASES = [
    ("start", "soon", "'soon'"),
    ("start", -1, "-1"),
    ("start", 1e300, "1e+300"),
    ("start", nan, "nan"),
    ("duration", 0, "not 0"),
    ("duration", inf, "inf"),
    ("codec", "xvid", "'xvid'"),
    ("codec", ["h264"], "['h264']"),
    ("quality", "high", "'high'"),
    ("quality", 101, "101"),
    ("quality", nan, "nan"),
    ("keep_location", "no", "'no'"),
    ("progress", True, "True"),
    ("token", 1, "not 1"),
]


@pytest.mark.parametrize(
    ("function", "output", "name", "value", "value_text"),
    [(stylize_image, "out.png", *case) for case in COMMON_CASES]
    + [(stylize_video, "out.mp4", *case) for case in COMMON_CASES + VIDEO_CASES],
)
def test_invalid_argument_is_named(fake_model, function, output, name, value, value_text):
    with pytest.raises(InvalidArgumentError) as raised:
        function(**{"source": "in", "output": output, name: value})
    assert name in str(raised.value) and value_text in str(raised.value)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("function", "output"), [(stylize_image, "out.png"), (stylize_video, "out.mp4")])
def test_options_with_a_stylizer_are_rejected(function, output):
    with pytest.raises(InvalidArgumentError, match=r"alpha=0\.5 cannot be given with a Stylizer"):
        function("in", output, create_fake_stylizer(), alpha=0.5)
