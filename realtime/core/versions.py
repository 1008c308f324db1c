"""The version check that every stored format shares."""

from brushcam.core.errors import BrushcamError


def check_format_version(source: object, version: int, max_version: int) -> None:
    """Raise `BrushcamError` if the file `source` has a format `version` above `max_version`."""
    if version > max_version:
        raise BrushcamError(
            f"{source} was written by a newer brushcam: its format version is {version}, and the limit is {max_version}"
        )
