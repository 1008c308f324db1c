"""`CameraTracker`: the parts of a stream's state that need no network and no mask."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from brushcam.core.frame import Frame, Size
from brushcam.engine.areas import compute_elapsed_seconds, plan_area_sizes
from brushcam.engine.canvas import create_canvas
from brushcam.engine.regions import list_layers
from brushcam.engine.state import AreaState, StreamState, Track
from brushcam.imaging.blending import check_images
from brushcam.imaging.cuts import is_cut, match_levels
from brushcam.imaging.flow import compute_preview_size, create_thumbnail
from brushcam.imaging.resize import get_size
from brushcam.imaging.texture.motion import interpolate_flow, track_points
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
            step = TrackingStep(state.get_area(key).track, thumbnail, size, settings, elapsed_seconds)
            areas[key] = AreaState(step.advance_track(step.find_shifts()))
        return StreamState(float(frame.timestamp), canvas.letterbox, areas)


class TrackingStep(NamedTuple):
    """From one frame of an area to the next. `find_shifts` comes first, and the other methods take its result."""

    previous: Track | None
    thumbnail: np.ndarray
    size: Size  # of the area, in the sprites' pixels
    settings: RenderSettings
    elapsed_seconds: float

    def find_shifts(self) -> np.ndarray | None:
        """Return each sprite's shift, or None if the sprites are to be recreated."""
        previous, thumbnail = self.previous, self.thumbnail
        if not (previous and previous.size == self.size and self.settings.temporal_smoothing):
            return None
        check_images(previous.thumbnail, thumbnail)
        zoom = np.divide(get_size(thumbnail), self.size).astype(np.float32)
        matched = match_levels(previous.thumbnail, thumbnail)
        previous_gray, gray = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (matched, thumbnail))
        shifts, camera = track_points(previous_gray, gray, previous.sprites.centers * zoom)
        warped = cv2.warpAffine(matched, camera, get_size(thumbnail), borderMode=cv2.BORDER_REPLICATE)
        candidates = [matched] if matched is previous.thumbnail else [previous.thumbnail, matched]
        has_cut = all(is_cut(image, thumbnail, warped) for image in candidates)
        return None if has_cut else shifts / zoom

    def compute_flow(self, shifts: np.ndarray | None) -> np.ndarray:
        if self.previous is None or shifts is None:
            return np.zeros((1, 1, 2), np.float32)
        return interpolate_flow(self.previous.sprites.centers + shifts, shifts, self.size)

    def advance_track(self, shifts: np.ndarray | None) -> Track:
        scene = SceneColors(self.thumbnail, self.size)
        if self.previous is None or shifts is None:
            sprites = create_sprites(scene)
        else:
            sprites = advance_sprites(self.previous.sprites, shifts, scene, self.elapsed_seconds)
        return Track(self.size, self.thumbnail, _choose_patches(sprites, scene, self.settings))


def find_changed_centers(previous: Track | None, current: Track) -> np.ndarray:
    """Return the centers of the sprites that have appeared, moved, faded, gone or got another patch."""
    if previous is None or previous.sprites is current.sprites:
        return np.empty((0, 2))
    old, new = previous.sprites, current.sprites
    _, old_rows, rows = np.intersect1d(old.seeds, new.seeds, return_indices=True)
    is_same = (old.centers[old_rows] == new.centers[rows]).all(1) & (old.opacities[old_rows] == new.opacities[rows])
    is_same &= old.patches.keys() == new.patches.keys()
    for digest in old.patches.keys() & new.patches.keys():
        is_same &= old.patches[digest][old_rows] == new.patches[digest][rows]
    return np.vstack([np.delete(old.centers, old_rows[is_same], 0), np.delete(new.centers, rows[is_same], 0)])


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
