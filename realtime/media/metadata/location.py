"""Finding geographic coordinates in subtitles, attachments and tags."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

import av
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

_COORDINATES = re.compile(
    r"""
    (?:\b|_)(?:gps|rtk|home|lat|latitude|lon|lng|longt?itude) [\s"':=(\[]* (?:[NSEW]:?\s*)? [-+]?\d{1,3}[.,]\d{3}
    | \b(?:G[PNLA])(?:RMC|GGA|GLL),                                                # NMEA sentence
    | \d\.\d{4,} °? (?:\s*[,;/]\s*[-+]? | \s+[-+]? | [-+]) \d{1,3}\.\d{4}          # decimal pair, ISO 6709
    | \b[NS][:\s]* \d+\.\d{3,} °? [\s,;/]* [EW][:\s]* \d                           # N47.376 E8.541
    | \b[EW][:\s]* \d+\.\d{3,} °? [\s,;/]* [NS][:\s]* \d
    | \d\.\d{3,} [°\s,]* [NS] [\s,;/]* \d+\.\d{3,} [°\s,]* [EW]\b                  # 47.376 N, 8.541 E
    | \d\s*°\s* \d+(?:\.\d+)?\s*['\u2032] [\s\d."'\u2033]* [,;/]?\s* [NSEW]\b      # degrees and minutes
    """,
    re.IGNORECASE | re.VERBOSE,
)
# ASS drawings and override tags hold screen coordinates.
_ASS_MARKUP = re.compile(r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*|\{\\[^{}]*\}")
_LOCATION_KEY = re.compile("location|gps|latitude|longitude", re.IGNORECASE)
_FONT_SUFFIXES = (".ttf", ".otf", ".ttc", ".otc", ".woff", ".woff2", ".pfb")
_PROBE_PACKET_COUNT = 2000
_MIN_CUE_COUNT = 5


def contains_coordinates(text: str | bytes) -> bool:
    text = text if isinstance(text, str) else text.decode(errors="replace")
    return _COORDINATES.search(_ASS_MARKUP.sub("", text)) is not None


def is_font(attachment: Stream) -> bool:
    """Any other attachment may hold a location: a GPX, KML or FIT track, a flight log, or a photo's EXIF."""
    tags = attachment.metadata
    return tags.get("filename", "").lower().endswith(_FONT_SUFFIXES) or "font" in tags.get("mimetype", "")


def get_location_tags(tags: dict[str, str]) -> dict[str, str]:
    """Apple's key becomes `location`, which is the one that FFmpeg's MP4 muxer writes."""
    return {
        "location" if key.lower().endswith("location.iso6709") else key.lower(): value
        for key, value in tags.items()
        if _LOCATION_KEY.search(key)
    }


def find_location_tracks(path: Path) -> set[int]:
    """The indexes of subtitle streams in which most of the first cues hold coordinates."""
    cue_matches: dict[int, list[bool]] = defaultdict(list)
    is_complete = False
    with suppress(av.FFmpegError), av.open(f"file:{path}") as container:  # the reader reports damage
        packets = container.demux()
        for packet in islice(packets, _PROBE_PACKET_COUNT):
            if isinstance(packet.stream, SubtitleStream) and packet.size > 2:  # an empty MP4 cue is 2 bytes
                cue_matches[packet.stream.index].append(contains_coordinates(bytes(packet)))
        is_complete = next(packets, None) is None
    return {
        index
        for index, matches in cue_matches.items()
        if 2 * sum(matches) > len(matches) and (is_complete or len(matches) >= _MIN_CUE_COUNT)
    }
