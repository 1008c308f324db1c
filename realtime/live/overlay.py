"""`Overlay`: the labels that the window draws over the video."""

from collections.abc import Mapping

import pygame

from brushcam.live.controller import LiveStatus
from brushcam.live.settings import Shortcut

_KEY_DESCRIPTIONS = {
    "Right, Left": "next and previous style",
    "Up, Down": "strength",
    "V": "split view",
    "M": "mirror",
    "S": "snapshot",
    "R": "start or stop recording",
    "F": "full screen",
    "H": "this help",
    "Q, Esc": "quit",
    "Drop an image": "use it as the style",
}
_MARGIN = 10
_LABEL_COLOR = (0, 0, 0, 175)
_RECORDING_COLOR = (200, 30, 30, 230)


def describe_keys(shortcuts: Mapping[str, Shortcut]) -> dict[str, str]:
    """Return what each key does."""
    return _KEY_DESCRIPTIONS | {
        key: f"preset {shortcut.name}" if shortcut.is_preset else shortcut.name for key, shortcut in shortcuts.items()
    }


class Overlay:
    def __init__(self) -> None:
        pygame.font.init()
        self._font = pygame.font.Font(None, 24)

    def draw_status(self, screen: pygame.Surface, status: LiveStatus, has_status_bar: bool) -> None:
        """The message and the recording's timer are drawn even without the status bar."""
        area = _get_label_area(screen)
        bottom = area.bottom
        if has_status_bar:
            bottom = self._draw_label(screen, _format_status(status), bottomleft=area.bottomleft).top - _MARGIN // 2
        if status.message:
            self._draw_label(screen, status.message, bottomleft=(area.left, bottom))
        if status.recording_seconds is not None:
            minutes, seconds = divmod(int(status.recording_seconds), 60)
            self._draw_label(screen, f"REC {minutes}:{seconds:02}", _RECORDING_COLOR, topright=area.topright)

    def draw_help(self, screen: pygame.Surface, descriptions: Mapping[str, str]) -> None:
        """The table is scaled down to fit, because a wrapped line would misalign its columns."""
        keys, actions = (self._render_label("\n".join(column)) for column in (descriptions, descriptions.values()))
        table = pygame.Surface((keys.width + actions.width, keys.height), pygame.SRCALPHA)
        table.blits([(keys, (0, 0)), (actions, (keys.width, 0))])
        area = _get_label_area(screen)
        scale = min(area.width / table.width, area.height / table.height)
        screen.blit(pygame.transform.smoothscale_by(table, max(0, min(scale, 1))), area)

    def _draw_label(
        self, screen: pygame.Surface, text: str, color: tuple[int, ...] = _LABEL_COLOR, **position: tuple[int, int]
    ) -> pygame.Rect:
        panel = self._render_label(text, color, max_width=max(100, screen.get_width() - 4 * _MARGIN))
        return screen.blit(panel, panel.get_rect(**position))

    def _render_label(self, text: str, color: tuple[int, ...] = _LABEL_COLOR, max_width: int = 0) -> pygame.Surface:
        """A `max_width` of 0 wraps no line."""
        valid_text = text.encode(errors="replace").decode()  # a file name need not be valid Unicode
        text_surface = self._font.render(valid_text, True, "white", wraplength=max_width)
        size = (text_surface.get_bounding_rect().right + 2 * _MARGIN, text_surface.get_height() + _MARGIN)
        panel = pygame.Surface(size, pygame.SRCALPHA)
        panel.fill(color)
        panel.blit(text_surface, (_MARGIN, _MARGIN // 2))
        return panel


def _get_label_area(screen: pygame.Surface) -> pygame.Rect:
    return screen.get_rect().inflate(-2 * _MARGIN, -2 * _MARGIN)


def _format_status(status: LiveStatus) -> str:
    fields = [
        status.settings.style.name,
        f"{status.settings.strength:.0%}",
        f"{status.frame_rate:.0f} fps",
        f"{status.latency_ms:.0f} ms",
    ]
    if status.lowered_short_edge:
        fields.append(f"size lowered to {status.lowered_short_edge}")
    return "    ".join([*fields, "H: help"])
