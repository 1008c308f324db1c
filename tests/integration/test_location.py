"""Coordinates are omitted from outputs unless `keep_location` is set."""

import os
import threading
from pathlib import Path

import pytest
from helpers import (
    create_clip,
    list_streams,
    probe_media,
)

TELEMETRY = "F/2.8, SS 320, ISO 100, GPS (8.5417, 47.3769, 19)"


@pytest.fixture
def drone_path():
    for name, text in {"gps.srt": TELEMETRY, "dialog.srt": "Turn on the GPS"}.items():
        Path(name).write_text(f"1\n00:00:00,100 --> 00:00:00,900\n{text}\n")
    Path("flight.gpx").write_text('<trkpt lat="47.3769" lon="8.5417"/>')
    Path("font.ttf").write_text("glyph outlines")
    options = (
        "-i gps.srt -i dialog.srt -map 0 -map 1 -map 2 -c:s srt -attach flight.gpx -attach font.ttf "
        "-metadata:s:t mimetype=application/octet-stream -metadata location=+47.3769+008.5417/ "
        "-metadata title=47.3769,8.5417"
    )
    return create_clip(Path("drone.mkv"), options)


@pytest.mark.parametrize("name", ["out.mkv", "out.mp4", "out.webm"])
def test_location_is_omitted_with_a_warning(render_video, drone_path, caplog, name):
    data = render_video(drone_path, name).read_bytes()
    assert b"47.3769" not in data and b"Turn on the GPS" in data
    assert len(list_streams(name, "subtitle")) == 1 and "subtitles with GPS coordinates" in caplog.text
    if name == "out.mkv":
        assert b"glyph outlines" in data and "flight.gpx" in caplog.text


def test_location_is_omitted_from_a_piped_source(render_video, drone_path, caplog):
    os.mkfifo(fifo_path := Path("pipe.mkv"))
    threading.Thread(target=fifo_path.write_bytes, args=[drone_path.read_bytes()], daemon=True).start()
    data = render_video(fifo_path, "out.mkv").read_bytes()
    assert b"47.3769" not in data and b"Turn on the GPS" in data
    assert "cues with GPS coordinates" in caplog.text


def test_keep_location_copies_everything(render_video, drone_path, caplog):
    output_path = render_video(drone_path, "out.mkv", keep_location=True)
    assert TELEMETRY.encode() in output_path.read_bytes() and len(list_streams(output_path, "attachment")) == 2
    assert probe_media(output_path)["format"]["tags"]["LOCATION"] == "+47.3769+008.5417/"
    assert not caplog.text
