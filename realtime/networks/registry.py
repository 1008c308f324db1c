"""The architectures by name. Importing this needs no torch, so that `--help` does not either."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from brushcam.core.errors import BrushcamError

if TYPE_CHECKING:
    from brushcam.networks.base import StyleTransferModule

DEFAULT_VGG = "timm/vgg16.tv_in1k"
DEFAULT_DEIT = "timm/deit_small_patch16_224.fb_in1k"


class Architecture(NamedTuple):
    """Classes, as `module:name`."""

    module: str  # a `StyleTransferModule`
    recipe: str | None = None  # the `ModelRecipe` of `brushcam train`
    styles_recipe: str | None = None  # that of `brushcam train --styles-only`


ARCHITECTURES = {
    "fast": Architecture(
        "brushcam.networks.fast.module:FastModule",
        "brushcam.training.recipes.fast:FastRecipe",
        "brushcam.training.recipes.builtin_styles:BuiltinStylesRecipe",
    ),
    "paper": Architecture("brushcam.networks.paper.module:PaperModule", "brushcam.training.recipes.paper:PaperRecipe"),
}


def get_architecture(name: str) -> type[StyleTransferModule]:
    """Raises `BrushcamError` if `name` is not registered."""
    if name not in ARCHITECTURES:
        raise BrushcamError(f"network must be one of {', '.join(ARCHITECTURES)}, not {name!r}")
    return resolve_name(ARCHITECTURES[name].module)
