"""Real-time neural style transfer for cameras, video files and images."""

import os
from contextlib import nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

from brushcam.core.errors import require_extra

# These libraries read their settings as they load, so they are set before any is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_MAIN", "0")  # spinning takes a core from the other stages
os.environ.setdefault("OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER", "0")
os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")  # or Windows takes seconds to open a camera
os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
os.environ.setdefault("SVT_LOG", "0")

# `StyleTransfer` is not listed, so that `import *` works without torch.
__all__ = [
    "BrushcamError",
    "Stylizer",
    "list_presets",
    "list_styles",
    "load_preset",
    "save_preset",
    "stylize_image",
    "stylize_video",
]

_EXPORT_MODULES = {
    "BrushcamError": "core.errors",
    "StyleTransfer": "engine.torch_module",
    "Stylizer": "engine.stylizer",
    "list_presets": "styles.presets",
    "list_styles": "pipeline.style_names",
    "load_preset": "styles.presets",
    "save_preset": "styles.presets",
    "stylize_image": "pipeline.image",
    "stylize_video": "pipeline.video",
}

if TYPE_CHECKING:
    from brushcam.core.errors import BrushcamError
    from brushcam.engine.stylizer import Stylizer
    from brushcam.engine.torch_module import StyleTransfer as StyleTransfer
    from brushcam.pipeline.image import stylize_image
    from brushcam.pipeline.style_names import list_styles
    from brushcam.pipeline.video import stylize_video
    from brushcam.styles.presets import list_presets, load_preset, save_preset

    __version__: str
else:  # hidden from type checkers, which would otherwise accept any attribute

    def __getattr__(name: str) -> Any:
        """Import each export on first use, so that `brushcam doctor` runs even if a library is broken."""
        if name == "__version__":
            return import_module("importlib.metadata").version("brushcam")
        if name not in _EXPORT_MODULES:
            raise AttributeError(f"module 'brushcam' has no attribute {name!r}")
        with require_extra("torch", name) if name == "StyleTransfer" else nullcontext():
            return getattr(import_module(f"brushcam.{_EXPORT_MODULES[name]}"), name)
