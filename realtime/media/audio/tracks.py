"""Remuxing a source's audio and subtitles: copied where players accept the codec, and otherwise transcoded."""

import logging
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle, SubtitleSet

from brushcam.media.audio.channels import choose_layout, format_layout, format_pan_filter, mixes_channels
from brushcam.media.audio.lfe import has_full_band_lfe
from brushcam.media.filters import FilterChain
from brushcam.media.formats import Container
from brushcam.media.metadata.location import contains_coordinates, find_location_tracks, get_location_tags, is_font
from brushcam.media.reader import VideoReader
from brushcam.media.timeline import MIN_GAP, to_fraction

_TEXT_SUBTITLES = ("subrip", "srt", "ass", "ssa", "webvtt", "mov_text", "text")
_AAC_SAMPLE_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
# An allowlist, because manufacturers store the location under many keys.
_KEPT_TAGS = ("title", "artist", "album", "copyright", "creation_time", "date", "language")
# QuickTime has one code for each language, and drops a track's language if it is given the other.
_QUICKTIME_LANGUAGES = dict(
    pair.split(":")
    for pair in "deu:ger fre:fra nld:dut swe:sve zho:chi ell:gre isl:ice fas:per cze:ces rum:ron".split()
)
# Every cue gets the style Default, so its primary color must be opaque even if the source hides that style.
_DEFAULT_STYLE_TRANSPARENCY = re.compile(rb"^(Style: *Default,[^&\n]*&H)[0-9A-Fa-f]{2}(?=[0-9A-Fa-f]{6})", re.MULTILINE)
_ASS_DRAWING = re.compile(rb"\{[^{}]*\\p[1-9][^{}]*\}[^{]*")  # vector commands, which would be shown as text
_LOCATION_HINT = " (keep_location=True keeps this)"

logger = logging.getLogger(__name__)


class Track:
    """A stream whose packets are copied unchanged."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._last_timestamp: Fraction | None = None
        self.accepts_packet: Callable[[av.Packet], bool] = lambda _: True

    def remux_packet(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """Yield the packets to mux for `packet`. None flushes the track."""
        if packet is not None and not self.accepts_packet(packet):
            return
        for converted in self._convert_packet(packet):
            time_base = to_fraction(converted.time_base)
            # Muxers reject a repeated timestamp.
            if self._last_timestamp is not None and (converted.pts or 0) * time_base <= self._last_timestamp:
                converted.pts = converted.dts = -(-(self._last_timestamp + MIN_GAP) // time_base)
            self._last_timestamp = (converted.pts or 0) * time_base
            converted.stream = self.stream
            yield converted

    def _convert_packet(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        if packet is not None:
            yield packet


class ReencodedAudioTrack(Track):
    def __init__(self, output: OutputContainer, source: av.AudioStream, encoder: str, path: Path | None) -> None:
        rate = source.cctx.rate if encoder == "aac" and source.cctx.rate in _AAC_SAMPLE_RATES else 48000
        self._is_mislabeled = bool(encoder == "aac" and path and path.is_file() and has_full_band_lfe(path, source))
        if self._is_mislabeled:
            logger.warning("%s: the LFE channel has full-band audio, so the channels are treated as discrete", path)
        source_layout = self._correct_layout(source.cctx.layout)
        layout = choose_layout(source_layout, encoder)
        if mixes_channels(source_layout, layout):
            logger.warning("audio with %d channels is mixed down to %s", source.cctx.channels, layout.name)
        bit_rate = min(96_000, 3 * rate) * min(source.cctx.channels, layout.nb_channels)
        stream = output.add_stream(encoder, rate, layout=layout.name, bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        super().__init__(stream)
        self._decoder = source.cctx
        self._encoder = stream.cctx
        self._source_filter = ""
        self._chain: FilterChain | None = None
        self._time_base = to_fraction(source.time_base)

    def _convert_packet(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        try:
            decoded = self._decoder.decode(packet)
        except av.InvalidDataError:
            decoded = []  # the resampler fills the gap with silence
        for frame in decoded:
            layout = format_layout(frame.layout)
            source = f"abuffer={self._time_base}:{frame.rate}:{frame.format.name}:{layout}"
            if self._chain is None or source != self._source_filter:
                yield from self._encode_frame(None)
                pan_filter = format_pan_filter(self._correct_layout(frame.layout), self._encoder.layout)
                resample_filter = f"aresample={self._encoder.rate}:async=1"  # the encoder converts the sample format
                self._chain = FilterChain(source, pan_filter, resample_filter, "abuffersink")
                self._source_filter = source
            yield from self._encode_frame(frame)
        if packet is None:
            yield from self._encode_frame(None)
            yield from self._encoder.encode(None)

    def _correct_layout(self, layout: av.AudioLayout) -> av.AudioLayout:
        return av.AudioLayout(f"{layout.nb_channels}C") if self._is_mislabeled else layout

    def _encode_frame(self, frame: av.AudioFrame | None) -> Iterator[av.Packet]:
        for resampled in self._chain(frame) if self._chain else ():
            yield from self._encoder.encode(resampled)


class ConvertedTextTrack(Track):
    def __init__(self, output: OutputContainer, source: SubtitleStream, codec: str) -> None:
        stream = output.add_stream(codec)
        assert isinstance(stream, SubtitleStream)
        super().__init__(stream)
        self._decoder = source.cctx
        self._encoder = stream.cctx
        self._decoder.open(strict=False)  # which makes the header of default styles that the encoder needs
        header = _add_default_style(self._decoder.subtitle_header or b"")
        self._encoder.subtitle_header = _DEFAULT_STYLE_TRANSPARENCY.sub(rb"\g<1>00", header)
        self._encoder.time_base = MIN_GAP
        self._active_cues: list[tuple[int, bytes]] = []  # each cue's end in milliseconds, and its text
        self._written_until_ms = 0

    def _convert_packet(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        if packet is None:
            yield from self._write_until(max((end for end, _ in self._active_cues), default=0))
            return
        try:
            events = [cue.ass for cue in self._decoder.decode(packet) if isinstance(cue, AssSubtitle)]
        except av.InvalidDataError:
            logger.warning("a subtitle is omitted: it is not UTF-8 text")
            return
        start, length = (round((value or 0) * packet.time_base / MIN_GAP) for value in (packet.pts, packet.duration))
        yield from self._write_until(start)
        texts = (_ASS_DRAWING.sub(b"", event.split(b",", 8)[-1]) for event in events)
        self._active_cues += [(start + length, text) for text in texts if text]

    def _write_until(self, time: int) -> Iterator[av.Packet]:
        """MP4 shows one cue at a time, so cues that overlap are written together for as long as they do."""
        while active_cues := [(end, text) for end, text in self._active_cues if end > self._written_until_ms]:
            until = min(time, *(end for end, _ in active_cues))
            if until <= self._written_until_ms:
                break
            event = b"0,0,Default,,0,0,0,," + b"\\N".join(text for _, text in active_cues)
            cue = self._encoder.encode_subtitle(SubtitleSet.create(event, 0, until - self._written_until_ms))
            cue.time_base = MIN_GAP
            cue.is_keyframe = True
            cue.pts = self._written_until_ms
            cue.duration = until - self._written_until_ms
            self._written_until_ms = until
            cue.dts = cue.pts
            yield cue
        self._active_cues = active_cues
        self._written_until_ms = max(time, self._written_until_ms)


def _add_default_style(header: bytes) -> bytes:
    """Cues are encoded in the ASS style Default. Without it, MP4 gives formatted words a size and an opacity of 0."""
    if re.search(rb"^Style: *Default,", header, re.MULTILINE):
        return header
    header, style_count = re.subn(rb"^Style:[^,\n]*(,.*)", rb"\g<0>\nStyle: Default\1", header, count=1, flags=re.M)
    if style_count:
        return header
    decoder = av.CodecContext.create("subrip", "r")
    decoder.open()
    return decoder.subtitle_header or header


def _accepts_cue(packet: av.Packet, warn: Callable[[], None]) -> bool:
    """Reject cues with coordinates in the tracks that are kept: a pipe or a URL cannot be probed in advance."""
    if has_coordinates := contains_coordinates(bytes(packet)):
        warn()
    return not has_coordinates


def add_tracks(
    output: OutputContainer, container: Container, source: VideoReader, keep_location: bool
) -> dict[int, Track]:
    """Return the output's tracks by their index in `source`. Logs a warning that lists what is omitted."""
    tracks = {}
    omitted = []
    message = f"{source.name}: not copied: subtitle cues with GPS coordinates{_LOCATION_HINT}"
    warn_once = cache(lambda: logger.warning("%s", message))
    location_indexes: set[int] = set()
    if not keep_location and source.container.streams.subtitles and source.path and source.path.is_file():
        location_indexes = find_location_tracks(source.path) if container.subtitle_encoder else set()
    for stream in source.container.streams:
        if stream is source.stream or (isinstance(stream, av.AudioStream) and stream.cctx and not stream.cctx.rate):
            continue  # a broadcast may declare audio that has no packets
        if stream.type == "data" and "timecode" in stream.metadata and not container.is_animation:
            continue  # the muxer creates it from the video stream's tag
        if stream.index in location_indexes:
            omitted.append(f"subtitles with GPS coordinates{_LOCATION_HINT}")
        elif stream.type == "attachment" and container.muxer == "matroska":
            if keep_location or is_font(stream):
                output.add_stream_from_template(stream)
            else:
                omitted.append(f"the attachment {stream.metadata.get('filename')}{_LOCATION_HINT}")
        elif track := _add_track(output, container, stream, source.path):
            if isinstance(stream, SubtitleStream) and not keep_location:
                track.accepts_packet = partial(_accepts_cue, warn=warn_once)
            tags = track.stream.metadata
            tags.clear()
            tags.update(_filter_tags(stream.metadata, keep_location))
            if container.muxer == "mov" and stream.language in _QUICKTIME_LANGUAGES:
                tags["language"] = _QUICKTIME_LANGUAGES[stream.language]
            track.stream.disposition = stream.disposition.value  # type: ignore[assignment]
            tracks[stream.index] = track
        elif not (stream.type == "data" and source.container.chapters()):  # MP4 keeps chapters in a data track
            omitted.append(_describe_stream(stream, container))
    output.metadata.update(_filter_tags(source.container.metadata, keep_location))
    chapters = list(_retime_chapters(source, keep_location))
    if not container.is_animation:
        output.set_chapters(chapters)
    elif chapters:
        omitted.append("chapters")
    if omitted:
        logger.warning("%s: not copied: %s", source.name, ", ".join(dict.fromkeys(omitted)))
    return tracks


def _add_track(output: OutputContainer, container: Container, stream: Stream, path: Path | None) -> Track | None:
    if stream.cctx is None:
        return None
    codec = stream.cctx.codec.canonical_name
    # Only MPEG-TS carries AAC without its extradata, which Matroska needs before the first packet.
    lacks_extradata = codec == "aac" and not stream.cctx.extradata and container.muxer == "matroska"
    if codec in container.copied_audio + container.copied_subtitles and not lacks_extradata:
        return Track(output.add_stream_from_template(stream))
    if isinstance(stream, av.AudioStream) and container.audio_encoder:
        return ReencodedAudioTrack(output, stream, container.audio_encoder, path)
    if isinstance(stream, SubtitleStream) and codec in _TEXT_SUBTITLES and container.subtitle_encoder:
        return ConvertedTextTrack(output, stream, container.subtitle_encoder)
    return None


def _describe_stream(stream: Stream, container: Container) -> str:
    if stream.type == "video":
        return "cover art" if stream.disposition & Disposition.attached_pic else "a further video track"
    if stream.type in ("audio", "subtitle") and container.audio_encoder:  # other tracks of its type may be kept
        number = [other.index for other in stream.container.streams if other.type == stream.type].index(stream.index)
        cause = stream.cctx.codec.canonical_name if stream.cctx else "it has no decoder"
        cause += ", like an iPhone's spatial audio" * (stream.type == "audio")
        return f"{stream.type} track {number + 1} ({cause})"
    names = {"audio": "audio", "subtitle": "subtitles", "attachment": "attached files"}
    return names.get(stream.type, "data or timecode tracks")


def _filter_tags(tags: dict[str, str], keep_location: bool) -> dict[str, str]:
    kept_tags = {key.lower(): value for key, value in tags.items() if key.lower() in _KEPT_TAGS}
    if keep_location:
        return kept_tags | get_location_tags(tags)
    return {key: value for key, value in kept_tags.items() if not contains_coordinates(value)}


def _retime_chapters(source: VideoReader, keep_location: bool) -> Iterator[Any]:
    for chapter in source.container.chapters():
        time_base = to_fraction(chapter["time_base"] or Fraction(1, 1000))
        start, end = source.timeline.clip_interval(chapter["start"] * time_base, chapter["end"] * time_base)
        if start < end:
            times = {"start": round(start / time_base), "end": round(end / time_base), "time_base": time_base}
            yield {**chapter, **times, "metadata": _filter_tags(chapter["metadata"], keep_location)}
