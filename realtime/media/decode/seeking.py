"""Seeking in a file whose clock may jump, where a time depends on every jump before it."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from math import inf
from pathlib import Path

import av
from av.container import InputContainer

from brushcam.media.decode.clock_jumps import ClockJumpRemover
from brushcam.media.decode.transport_stream import scan_continuous_span
from brushcam.media.timeline import to_fraction

_KEYFRAME_SEARCH_SECONDS = 12
_JUMP_MARGIN_SECONDS = 2  # demuxed on each side of a possible jump, so that every track crosses it


def demux_from_keyframe(
    container: InputContainer, stream: av.VideoStream, frame_rate: Fraction, path: Path, seconds: float
) -> Iterator[av.Packet]:
    """Return the packets from the last keyframe of `stream` at or before `seconds`, with jumps removed."""
    target = seconds / to_fraction(stream.time_base)
    search_seconds = _KEYFRAME_SEARCH_SECONDS
    while True:
        remover = ClockJumpRemover(stream, frame_rate)
        packets = _demux_around_jumps(container, stream, remover, path, seconds - search_seconds)
        held_packets: list[av.Packet] = []
        is_decodable = True
        for packet in packets:
            if packet is None:
                held_packets, is_decodable = [], False
                continue
            is_video = packet.stream is stream
            if is_video and packet.is_keyframe and packet.pts is not None and packet.pts <= target:
                held_packets, is_decodable = [], True
            held_packets.append(packet)
            if is_video and packet.dts is not None and packet.dts > target:
                break
        if is_decodable:
            return chain(held_packets, (packet for packet in packets if packet is not None))
        container.seek(0, unsupported_byte_offset=True)
        search_seconds *= 4


def _demux_around_jumps(
    container: InputContainer, stream: av.VideoStream, remover: ClockJumpRemover, path: Path, end_seconds: float
) -> Iterator[av.Packet | None]:
    """Yield shifted packets. Before `end_seconds`, each continuous span of MPEG-TS is replaced by one None."""
    pids = [clock_stream.id for clock_stream in remover.clock_streams]
    time_base = float(to_fraction(stream.time_base))
    span_end_position = 0 if container.format.name == "mpegts" else inf
    next_scan_seconds = inf
    packets = remover.shift_packets(container.demux())
    while (packet := next(packets, None)) is not None:
        position, dts = packet.pos, packet.dts
        yield packet
        if packet.stream is not stream or position is None or dts is None or position < span_end_position:
            continue
        seconds = dts * time_base
        next_scan_seconds = min(next_scan_seconds, seconds + _JUMP_MARGIN_SECONDS)
        if not next_scan_seconds <= seconds < end_seconds:
            continue
        span = scan_continuous_span(path, position, pids, end_seconds - seconds + _JUMP_MARGIN_SECONDS)
        span_end_position, next_scan_seconds = span.end_position, inf
        skipped_seconds = span.elapsed_seconds.max(initial=0) - _JUMP_MARGIN_SECONDS
        if skipped_seconds > _JUMP_MARGIN_SECONDS:
            index = (span.elapsed_seconds > skipped_seconds).argmax() - 1
            container.seek(int(span.positions[index]), unsupported_byte_offset=True)
            remover.advance_clock(seconds + span.elapsed_seconds[index])
            packets = remover.shift_packets(container.demux())
            yield None
