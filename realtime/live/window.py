"""`Window`: the preview window, and its key bindings."""

import os
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import Self

import cv2
import pygame

from brushcam.core.clock import SYSTEM_CLOCK, Clock
from brushcam.core.errors import BrushcamError
from brushcam.core.frame import Size
from brushcam.imaging.resize import fit_size, get_size
from brushcam.live.controller import LiveController
from brushcam.live.overlay import Overlay, describe_keys
from brushcam.live.settings import SHORTCUT_KEYS
from brushcam.live.split_view import compose_split_view
from brushcam.media.protocols import Chunk

_NO_DISPLAY_MESSAGE = "there is no display for a window: add --no-window, with --record FILE for a result"
_MIN_WINDOW_SIZE = (640, 480)
_IDLE_REDRAW_SECONDS = 0.2
_IDLE_TIMEOUT_SECONDS = 3.0
_INPUT_EVENTS = (pygame.KEYDOWN, pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN, pygame.DROPFILE)
_HOTKEY_MODIFIERS = pygame.KMOD_CTRL | pygame.KMOD_ALT | pygame.KMOD_GUI
# By scancode, because the digits of some layouts need Shift.
_SHORTCUT_SCANCODES = {
    first + index: key for first in (pygame.KSCAN_1, pygame.KSCAN_KP_1) for index, key in enumerate(SHORTCUT_KEYS)
}


class NoDisplayError(BrushcamError):
    """No window can be opened."""


class Window:
    """A `View` that opens at the first frame. Use it on the main thread. Raises `NoDisplayError`.

    The status bar and the pointer hide while there is no input. Without `has_overlay`, only the video is drawn.
    """

    def __init__(self, has_overlay: bool = True, clock: Clock = SYSTEM_CLOCK) -> None:
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        os.environ.setdefault("XDG_RUNTIME_DIR", "/nonexistent")  # if it is unset, libwayland prints an error
        try:
            pygame.display.init()
        except pygame.error as error:
            raise NoDisplayError(_NO_DISPLAY_MESSAGE) from error
        # SDL falls back to drivers that display nothing.
        if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
            pygame.display.quit()  # or a later attempt would keep this driver
            raise NoDisplayError(_NO_DISPLAY_MESSAGE)
        self._overlay = Overlay() if has_overlay else None
        self._clock = clock
        self._window: pygame.Window | None = None
        self._is_split = False
        self._help_entries: dict[str, str] | None = None  # None while the help is hidden
        self._is_full_screen = False
        self._last_draw_time = self._last_input_time = -inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._window:
            self._window.destroy()
        pygame.quit()

    def update_view(self, controller: LiveController, has_new_frame: bool) -> None:
        chunk = controller.latest_chunk
        if chunk is None or chunk.frame is None:
            return
        now = self._clock.get_time()
        if self._window is None:
            self._window = pygame.Window("brushcam", _choose_window_size(chunk.frame.size), resizable=True)
            self._last_input_time = now
        for event in pygame.event.get():
            if event.type in _INPUT_EVENTS:
                self._last_input_time = now
            self._handle_event(event, controller)
        if has_new_frame or now - self._last_draw_time > _IDLE_REDRAW_SECONDS:
            is_idle = now - self._last_input_time > _IDLE_TIMEOUT_SECONDS
            pygame.mouse.set_visible(not is_idle)
            screen = self._window.get_surface()
            self._draw_frame(screen, chunk)
            if self._overlay:
                self._overlay.draw_status(screen, controller.get_status(), has_status_bar=not is_idle)
                if self._help_entries:
                    self._overlay.draw_help(screen, self._help_entries)
            self._window.flip()
            self._last_draw_time = self._clock.get_time()

    def _handle_event(self, event: pygame.Event, controller: LiveController) -> None:
        if event.type in (pygame.QUIT, pygame.WINDOWCLOSE):
            controller.stop_stream()
        elif event.type == pygame.DROPFILE:
            controller.submit_task(controller.settings.select_style, Path(event.file))
        elif event.type == pygame.KEYDOWN and event.mod & _HOTKEY_MODIFIERS and event.key != pygame.K_q:
            return  # meant for another program; Ctrl+V would show the raw source
        elif event.type == pygame.KEYDOWN and event.scancode in _SHORTCUT_SCANCODES:
            controller.submit_task(controller.load_shortcut, _SHORTCUT_SCANCODES[event.scancode])
        elif event.type == pygame.KEYDOWN and (command := self._get_key_bindings(controller).get(event.key)):
            command()

    def _get_key_bindings(self, controller: LiveController) -> dict[int, Callable[[], object]]:
        return {
            pygame.K_RIGHT: lambda: controller.submit_task(controller.settings.step_style, 1),
            pygame.K_LEFT: lambda: controller.submit_task(controller.settings.step_style, -1),
            pygame.K_UP: lambda: controller.settings.step_value("alpha", 1),
            pygame.K_DOWN: lambda: controller.settings.step_value("alpha", -1),
            pygame.K_v: self._toggle_split,
            pygame.K_m: lambda: controller.set_mirror(not controller.get_status().is_mirrored),
            pygame.K_s: controller.save_snapshot,
            pygame.K_r: controller.toggle_recording,
            pygame.K_f: self._toggle_full_screen,
            pygame.K_h: lambda: self._toggle_help(controller),
            pygame.K_q: controller.stop_stream,
            pygame.K_ESCAPE: self._toggle_full_screen if self._is_full_screen else controller.stop_stream,
        }

    def _toggle_split(self) -> None:
        """A window without an overlay is being captured, so it must not show the raw source."""
        self._is_split = not self._is_split and self._overlay is not None

    def _toggle_help(self, controller: LiveController) -> None:
        self._help_entries = None if self._help_entries else describe_keys(controller.settings.list_shortcuts())

    def _toggle_full_screen(self) -> None:
        assert self._window is not None
        self._is_full_screen = not self._is_full_screen
        if self._is_full_screen:
            self._window.set_fullscreen(desktop=True)
        else:
            self._window.set_windowed()

    def _draw_frame(self, screen: pygame.Surface, chunk: Chunk) -> None:
        image = compose_split_view(chunk, 0.5 if self._is_split else 0)
        if self._is_split:
            center = image.shape[1] // 2
            image[:, center - 1 : center + 1] = 255
        size = fit_size(get_size(image), screen.get_size())
        if size != get_size(image):
            image = cv2.resize(image, size)
        if size != screen.get_size():
            screen.fill("black")
        # In the screen's pixel format, because OpenCV converts many times faster than SDL.
        surface = pygame.image.frombuffer(cv2.cvtColor(image, cv2.COLOR_RGB2BGRA).data, size, "BGRA")
        surface.set_alpha(None)
        screen.blit(surface, surface.get_rect(center=screen.get_rect().center))


def _choose_window_size(frame_size: Size) -> Size:
    desktop_size = pygame.display.get_desktop_sizes()[0]
    max_width, max_height = (
        min(max(frame_side, min_side), desktop_side * 9 // 10)
        for frame_side, min_side, desktop_side in zip(frame_size, _MIN_WINDOW_SIZE, desktop_size, strict=True)
    )
    return fit_size(frame_size, (max_width, max_height))
