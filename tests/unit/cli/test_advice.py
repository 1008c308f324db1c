import pickle

import pytest

from brushcam import Stylizer
from brushcam.cli.console import format_with_flags
from brushcam.cli.render import video
from brushcam.core.errors import BrushcamError, InvalidArgumentError


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (BrushcamError("a exists: add overwrite=True to replace it"), "a exists: add --overwrite to replace it"),
        (
            BrushcamError("no graph", "precision", "token", "keep_location"),
            "no graph (see --precision, --keep-location)",
        ),
        (InvalidArgumentError("alpha is 2", "alpha"), "alpha is 2 (see --strength)"),
        (BrushcamError("cannot read a: wrong size or precision"), "cannot read a: wrong size or precision"),
        (InvalidArgumentError("there is no style called my mirror"), "there is no style called my mirror"),
        (BrushcamError("a x=True b.mp4 has no duration"), "a x=True b.mp4 has no duration"),
    ],
)
def test_flags_come_from_parameters_and_not_from_words(error, expected):
    assert format_with_flags(error, video) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"threads": 0}, ("threads",)),
        ({"weights": [1, 2]}, ("weights",)),
        ({"precision": "int8", "backend": "torch"}, ("precision", "device", "backend")),
    ],
)
def test_error_carries_its_parameters_between_processes(options, expected):
    with pytest.raises(InvalidArgumentError) as caught:
        Stylizer(**options)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.parameters) == (str(caught.value), expected)
