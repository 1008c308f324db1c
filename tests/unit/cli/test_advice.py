import pytest

from brushcam.cli.advice import format_with_flags
from brushcam.cli.render import video
from brushcam.core.errors import BrushcamError, InvalidArgumentError


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (BrushcamError("a exists: add overwrite=True to replace it"), "a exists: add --overwrite to replace it"),
        (BrushcamError("no graph: choose another precision"), "no graph: choose another precision (see --precision)"),
        (InvalidArgumentError("mps needs backend torch"), "mps needs backend torch (see --backend)"),
        (BrushcamError("cannot read my size chart: it is empty"), "cannot read my size chart: it is empty"),
        (BrushcamError("a is truncated: it stops at 2 s"), "a is truncated: it stops at 2 s"),
        (BrushcamError("x=True.mp4 has no duration"), "x=True.mp4 has no duration"),
    ],
)
def test_flags_are_added_only_to_advice(error, expected):
    assert format_with_flags(error, video) == expected
