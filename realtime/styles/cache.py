"""Loading a style from a name, a file or an image, and caching the result."""

import difflib
import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from brushcam.backends.devices import RuntimeOptions
from brushcam.backends.selection import open_tuned_model
from brushcam.core.errors import BrushcamError, InvalidArgumentError
from brushcam.core.files import PathLike, expand_path
from brushcam.media.images.files import convert_to_artwork, read_artwork, to_array
from brushcam.models.archive import TUNED_SUFFIX, is_tuned_file, read_tuned_file
from brushcam.models.manifest import Manifest
from brushcam.models.protocol import StyleModel
from brushcam.models.vectors import decode_style_image
from brushcam.styles.catalog import WORKS
from brushcam.styles.library import list_user_styles
from brushcam.styles.style import (
    NO_STYLE,
    STYLE_IMAGE_SIDE,
    Style,
    StyleEmbedding,
    blend_styles,
    compute_max_strength,
    extend_small_image,
    prepare_style_image,
)

type StyleSource = PathLike | np.ndarray | Image.Image | Style
type StyleSources = StyleSource | Sequence[StyleSource]

_MAX_CACHED_BYTES = 200_000_000
_ATLAS_SHORT_EDGE = 1536  # what a 4K output needs; up to twice this is kept, for prints


class StyleCache:
    """Loads styles for one model. Any thread may call it."""

    def __init__(self, model: StyleModel, options: RuntimeOptions) -> None:
        self._model, self._options = model, options
        self._styles: OrderedDict[Hashable, Style] = OrderedDict()
        self._lock = threading.Lock()

    def load_blend(self, sources: StyleSources, weights: Sequence[float] | None = None) -> Style:
        """Load one style, or the blend of a list or tuple. Raises `BrushcamError` for one that cannot be loaded."""
        source_list = sources if isinstance(sources, list | tuple) else [sources]
        if not source_list:
            raise InvalidArgumentError(f"style must have at least one style, not {sources!r}", "style")
        return blend_styles([self.load_style(source) for source in source_list], weights)  # type: ignore[arg-type]

    def load_style(self, source: StyleSource) -> Style:
        if isinstance(source, Style):
            return self._bind_style(source)
        if isinstance(source, str) and (source == NO_STYLE or source in self._model.manifest.builtin_vectors):
            name = source
            return self._get_or_create(name, lambda: self._load_builtin(name))
        if isinstance(source, str) and not os.path.isfile(source):  # noqa: PTH113
            source = list_user_styles().get(source, source)
        if isinstance(source, str | os.PathLike):
            return self._load_file(expand_path(source))
        image = to_array(source if isinstance(source, Image.Image) else _convert_array(source))
        key = image.shape, hashlib.sha256(np.ascontiguousarray(image).data).digest()
        return self._get_or_create(key, lambda: Style("picture", {self._encode_image(convert_to_artwork(image)): 1}))

    def _bind_style(self, style: Style) -> Style:
        """Move a style that another `Stylizer` loaded to this model, so that it runs on this device and precision."""
        components = {self._bind_embedding(embedding): weight for embedding, weight in style.components.items()}
        region_styles = tuple(map(self._bind_style, style.region_styles))
        if components == style.components and region_styles == style.region_styles:
            return style
        return replace(style, components=components, region_styles=region_styles)

    def _bind_embedding(self, embedding: StyleEmbedding) -> StyleEmbedding:
        model = embedding.model
        is_compatible = model.manifest.model_id == self._model.manifest.model_id
        return replace(embedding, model=self._model) if is_compatible and model is not self._model else embedding

    def _load_builtin(self, name: str) -> Style:
        manifest = self._model.manifest
        vector = manifest.identity_vector if name == NO_STYLE else manifest.builtin_vectors[name]
        return Style(
            name,
            {StyleEmbedding(self._model, vector, _read_style_image(manifest, name)): 1},
            strength=float(name != NO_STYLE),
        )

    def _load_file(self, path: Path) -> Style:
        if not os.path.exists(path):  # noqa: PTH110, as Path.exists raises on a name that is too long
            raise BrushcamError(f"no style or image called {path}: {self._suggest_name(str(path))}")
        status = path.stat()
        key = path.stem, path.resolve(), status.st_mtime_ns, status.st_size
        return self._get_or_create(key, lambda: Style(path.stem, {self._read_embedding(path): 1}, (path.resolve(),)))

    def _read_embedding(self, path: Path) -> StyleEmbedding:
        if not is_tuned_file(path):
            short_edge = _ATLAS_SHORT_EDGE if self._model.manifest.spec.has_texture_layer else 2 * STYLE_IMAGE_SIDE
            return self._encode_image(read_artwork(path, min_short_edge=short_edge))
        manifest = read_tuned_file(path)
        ((name, vector),) = manifest.builtin_vectors.items()
        return StyleEmbedding(
            open_tuned_model(manifest, self._model, self._options), vector, _read_style_image(manifest, name)
        )

    def _encode_image(self, image: np.ndarray) -> StyleEmbedding:
        model = self._model
        if not model.manifest.spec.has_texture_layer:
            square = prepare_style_image(image)
            return StyleEmbedding(model, model.encode_style(square), square.copy())
        image = extend_small_image(image)
        square = prepare_style_image(image)
        vector = model.manifest.interpolate_style(model.encode_style(square), compute_max_strength(square))
        kept_side = int(np.clip(min(image.shape[:2]), STYLE_IMAGE_SIDE, 2 * _ATLAS_SHORT_EDGE))
        return StyleEmbedding(model, vector, prepare_style_image(image, kept_side).copy())

    def _suggest_name(self, name: str) -> str:
        if name in WORKS:
            return "this model does not have that built-in style, so give a picture"
        if os.path.isfile(name + TUNED_SUFFIX):  # noqa: PTH113
            return f"did you mean {name}{TUNED_SUFFIX}?"
        names = [*self._model.manifest.builtin_vectors, NO_STYLE, *list_user_styles()]
        matches = difflib.get_close_matches(name, names, 1)
        return f"did you mean {matches[0]}?" if matches else "'brushcam styles' lists the built-in ones"

    def _get_or_create(self, key: Hashable, create_style: Callable[[], Style]) -> Style:
        style = self._styles.get(key) or create_style()  # outside the lock, so that a slow file blocks no other
        with self._lock:
            self._styles[key] = style
            self._styles.move_to_end(key)
            while sum(map(_count_bytes, self._styles.values())) > _MAX_CACHED_BYTES:
                self._styles.popitem(last=False)
        return style


def _count_bytes(style: Style) -> int:
    """Twice the vector's, for the atlas."""
    (embedding,) = style.components
    return 2 * embedding.vector.nbytes + (0 if embedding.style_image is None else embedding.style_image.nbytes)


def _read_style_image(manifest: Manifest, name: str) -> np.ndarray | None:
    return decode_style_image(manifest.style_images[name], manifest.path) if name in manifest.style_images else None


def _convert_array(array: object) -> Image.Image:
    if not isinstance(array, np.ndarray):
        raise InvalidArgumentError(f"style must be a name, a path, an array or a PIL image, not {array!r:.60}", "style")
    if array.dtype != np.uint8 or not array.size or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise InvalidArgumentError(
            f"a style array must be uint8 gray, RGB or RGBA, not {array.dtype} {array.shape}", "style"
        )
    return Image.fromarray(array)
