from pathlib import Path

import pytest

from brushcam import BrushcamError
from brushcam.masks.modes import load_mask


@pytest.mark.parametrize("source_type", [str, Path])
@pytest.mark.parametrize(
    ("text", "expected_name"), [("backgroud", "background"), ("Background", "background"), ("people", "person")]
)
def test_misspelled_name_gets_a_suggestion(source_type, text, expected_name):
    with pytest.raises(BrushcamError, match=rf"{text}.*; did you mean {expected_name}\?"):
        load_mask(source_type(text))


@pytest.mark.parametrize("source", ["person.png", "masks/person", "./person", "wall"])
def test_missing_file_gets_no_suggestion(source):
    with pytest.raises(BrushcamError, match=r"No such file or directory$"):
        load_mask(source)
