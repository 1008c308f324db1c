"""The names that the `style` argument accepts."""

from brushcam.backends.selection import describe_model
from brushcam.core.files import PathLike
from brushcam.models.directory import DEFAULT_MODEL
from brushcam.styles.catalog import sort_style_names
from brushcam.styles.library import list_user_styles


def list_builtin_styles(model: PathLike = DEFAULT_MODEL) -> list[str]:
    return sort_style_names(describe_model(model).builtin_vectors)


def list_styles(model: PathLike = DEFAULT_MODEL) -> list[str]:
    """Return the names of the styles built into `model`, followed by those of the user's styles.

    `model` is a bundled model's name or a directory. Raises `BrushcamError` if it is neither.
    """
    return list(dict.fromkeys([*list_builtin_styles(model), *list_user_styles()]))
