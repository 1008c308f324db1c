"""`CameraTracker`: the parts of a stream's state that need no network and no mask."""

from dataclasses import replace

import cv2
import numpy as np

from brushcam.core.frame import Frame, Size
from brushcam.engine.areas import compute_elapsed_seconds, plan_area_sizes
from brushcam.engine.canvas import create_canvas
from brushcam.engine.regions import list_layers
from brushcam.engine.state import AreaState, StreamState, Track
from brushcam.imaging.cuts import is_cut
from brushcam.imaging.flow import compute_preview_size, create_thumbnail
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.motion import track_points
from brushcam.imaging.texture.placement import SceneColors, advance_sprites, create_sprites
from brushcam.imaging.texture.sprites import Sprites
from brushcam.styles.settings import RenderSettings


class CameraTracker:
    """Holds no stream state."""

    def track_frame(self, frame: Frame, settings: RenderSettings, state: StreamState) -> StreamState:
        """Return a state from which a `Stylizer` continues with its strokes where the whole stream has them."""
        canvas, areas = create_canvas(frame, state.letterbox), {}
        elapsed_seconds = compute_elapsed_seconds(frame, state.timestamp)
        for key, (box, _, size) in plan_area_sizes(canvas.letterbox, settings).items():
            thumbnail = create_thumbnail(canvas.read_preview(box, compute_preview_size(size)), size)
            track = track_area(thumbnail, size, settings, elapsed_seconds, state.get_area(key).track)
            areas[key] = AreaState(track)
        return StreamState(float(frame.timestamp), canvas.letterbox, areas)


def track_area(
    thumbnail: np.ndarray, size: Size, settings: RenderSettings, elapsed_seconds: float, previous: Track | None
) -> Track:
    """`size` is the area's in the sprites' pixels."""
    scene = SceneColors(thumbnail, size)
    if previous and previous.size == size and settings.temporal_smoothing:
        zoom = np.divide(get_size(thumbnail), size).astype(np.float32)
        previous_gray, gray = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (previous.thumbnail, thumbnail))
        shifts, camera = track_points(previous_gray, gray, previous.sprites.centers * zoom)
        if not is_cut(previous.thumbnail, thumbnail, camera):
            sprites = advance_sprites(previous.sprites, shifts / zoom, scene, elapsed_seconds)
            return Track(size, thumbnail, _choose_patches(sprites, scene, settings))
    return Track(size, thumbnail, _choose_patches(create_sprites(scene), scene, settings))


def find_changed_centers(previous: Track | None, current: Track) -> np.ndarray:
    """Return the centers of the sprites that have appeared, moved, faded, gone or got another patch."""
    old_rows, rows = (
        set(map(tuple, np.column_stack([sprites.centers, sprites.opacities, *sprites.patches.values()]).tolist()))
        for sprites in ((previous or current).sprites, current.sprites)
    )
    return np.array([row[:2] for row in old_rows ^ rows]).reshape(-1, 2)


def _choose_patches(sprites: Sprites, scene: SceneColors, settings: RenderSettings) -> Sprites:
    """Give every sprite a patch of each style that is in use. Returns `sprites` itself if they all have one."""
    patches = {}
    for embedding in (embedding for layer in list_layers(settings) for embedding in layer.style.components):
        if embedding.atlas and embedding.digest not in patches:
            indices = sprites.patches.get(embedding.digest, np.full(len(sprites.seeds), -1))
            if (is_new := indices < 0).any():
                cells = scene.sample_cells(sprites.centers[is_new])
                indices = embedding.atlas.choose_patches(indices, cells, sprites.seeds[is_new])
            patches[embedding.digest] = indices
    is_unchanged = [*map(id, patches.values())] == [*map(id, sprites.patches.values())]
    return sprites if is_unchanged else replace(sprites, patches=patches)
