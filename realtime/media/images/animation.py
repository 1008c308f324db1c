"""The parts of GIF, WebP and APNG animations that FFmpeg does not expose or writes incorrectly."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from PIL import Image

ANIMATION_DEMUXERS = ("gif", "webp_anim", "apng")
_PILLOW_FORMATS = ("GIF", "WEBP", "PNG")
PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
_MAX_LOOP_COUNT = 65535
_GIF_HEADER_BYTES = 13 + 3 * 256  # FFmpeg writes a full global palette
_GIF_CONTROL_EXTENSION = b"\x21\xf9\x04"
_GIF_HAS_TRANSPARENCY = 0b0001
_GIF_RESTORE_BACKGROUND = 0b1000


def is_animation(path: Path) -> bool:
    if path.is_file():
        with suppress(*PILLOW_ERRORS), Image.open(path, formats=_PILLOW_FORMATS) as image:
            return has_several_frames(image)
    return False


def has_several_frames(image: Image.Image) -> bool:
    """MPO is excluded: it is a phone's JPEG with a depth map."""
    return image.format in (*_PILLOW_FORMATS, "AVIF", "HEIF", "TIFF") and cast(Any, image).is_animated


def read_play_count(path: Path) -> int:
    """Return how many times an animation plays. 0 is infinite, and the result for any other file."""
    with suppress(*PILLOW_ERRORS), Image.open(path, formats=_PILLOW_FORMATS) as image:
        loop_count: int | None = image.info.get("loop")
        if image.format != "GIF":
            return loop_count or 0
        # GIF counts the repeats after the first play, and has no count if there are none.
        return 1 if loop_count is None else loop_count and loop_count + 1
    return 0


def get_loop_options(muxer: str, play_count: int) -> dict[str, str]:
    if muxer == "gif":
        return {"loop": "-1" if play_count == 1 else str(min(max(play_count - 1, 0), _MAX_LOOP_COUNT))}
    return {"loop": str(min(play_count, _MAX_LOOP_COUNT))} if muxer == "webp" else {}


def set_gif_disposal(packet: bytearray) -> None:
    """Clear the canvas after this frame. FFmpeg leaves an opaque frame visible through a transparent successor."""
    flags_offset = packet.index(_GIF_CONTROL_EXTENSION, _GIF_HEADER_BYTES if packet.startswith(b"GIF") else 0) + 3
    if not packet[flags_offset] & _GIF_HAS_TRANSPARENCY:  # without it, decoders clear to an opaque color
        packet[flags_offset + 3] = 255  # the transparent index, which `palettegen` leaves unused
    packet[flags_offset] = _GIF_RESTORE_BACKGROUND | _GIF_HAS_TRANSPARENCY


def set_webp_duration(webp: bytearray, total_milliseconds: int) -> None:
    """Make the last frame end at `total_milliseconds`. libwebp gives it the mean delay of the others."""
    if offsets := list(_find_webp_delays(webp)):
        elapsed = sum(int.from_bytes(webp[offset : offset + 3], "little") for offset in offsets[:-1])
        delay = min(max(1, total_milliseconds - elapsed), 2**24 - 1)
        webp[offsets[-1] : offsets[-1] + 3] = delay.to_bytes(3, "little")


def _find_webp_delays(webp: bytearray) -> Iterator[int]:
    """Yield the offset of the 24-bit duration in each ANMF chunk."""
    position = 12
    while position < len(webp):
        if webp[position : position + 4] == b"ANMF":
            yield position + 20
        length = int.from_bytes(webp[position + 4 : position + 8], "little")
        position += 8 + length + length % 2
