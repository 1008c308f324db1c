import av
import pytest

from brushcam.core.errors import format_error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (FileNotFoundError(2, "No such file", "a.mp4"), "No such file"),
        (av.InvalidDataError(1094995529, "Invalid data", "a.mp4"), "Invalid data"),
        (OSError("two\nlines"), "two lines"),
        (MemoryError(), "MemoryError"),
    ],
)
def test_format_error_gives_only_the_cause(error, expected):
    assert format_error(error) == expected
