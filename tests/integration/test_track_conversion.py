"""Transcoded audio keeps every channel, and converted subtitles stay visible."""

import struct
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import run_ffmpeg

SAMPLE_RATE = 48000
TONE_AMPLITUDE = 0.1
SPEAKER_LAYOUTS = (
    "mono LFE stereo FC+LFE downmix 2.1 3.0 3.0(back) 3.1 4.0 quad quad(side) 4.1 5.0 5.0(side) 5.1 5.1(side) 6.0"
    " 6.0(front) hexagonal 6.1 6.1(back) 6.1(front) 7.0 7.1 7.1(wide) octagonal 5.1.2 7.1.4 FL+FC+FR+SL+SR+LFE"
).split()
DISCRETE_LAYOUTS = [f"{channel_count}C" for channel_count in (3, 4, 5, 6, 7, 8, 16)]
ASS_STYLES = "[V4+ Styles]\nFormat: Name, Fontname, Fontsize, PrimaryColour\nStyle: {},Arial,28,&H00FFFFFF\n\n"
ASS_EVENTS = (
    "[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    "Dialogue: 0,0:00:00.10,0:00:00.50,Main,,0,0,0,,A {\\i1}low{\\i0} and {\\b1}cold{\\b0} tide\n"
)


def write_tones(path, layout, lfe_frequency=60):
    """Write a video with a different tone in each audio channel, and return their frequencies."""
    names = [channel.name for channel in av.AudioLayout(layout).channels]
    frequencies = [lfe_frequency if name == "LFE" else 400 + 200 * index for index, name in enumerate(names)]
    samples = TONE_AMPLITUDE * np.sin(2 * np.pi * np.outer(np.arange(SAMPLE_RATE * 3 // 10) / SAMPLE_RATE, frequencies))
    with av.open(path, "w") as output:
        video = output.add_stream("mpeg4", 2, width=32, height=32)
        audio = output.add_stream("pcm_f32le", SAMPLE_RATE, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32).reshape(1, -1), "flt", layout)
        frame.rate = SAMPLE_RATE
        output.mux([*video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))), *video.encode()])
        output.mux([*audio.encode(frame), *audio.encode()])
    return frequencies


def measure_tones(path, frequencies):
    """Return the amplitude of each tone (columns) in each channel (rows)."""
    with av.open(path) as container:
        samples = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])[:, 4800:9600]
    phases = np.outer(np.arange(samples.shape[1]) / SAMPLE_RATE, frequencies)
    return 2 * np.abs(samples @ np.exp(2j * np.pi * phases)) / samples.shape[1]


@pytest.mark.parametrize(
    ("layout", "suffix"),
    [(layout, suffix) for layout in SPEAKER_LAYOUTS + DISCRETE_LAYOUTS for suffix in (".mp4", ".webm")]
    + [(layout, suffix) for layout in ("2.1", "6C", "7C", "8C") for suffix in (".mov", ".mkv")],
)
def test_every_audio_channel_is_audible(render_video, tmp_path, caplog, layout, suffix):
    source = tmp_path / ("in.nut" if layout in DISCRETE_LAYOUTS else "in.mov")
    frequencies = write_tones(source, layout)
    amplitudes = measure_tones(render_video(source, "out" + suffix), frequencies)
    assert amplitudes.max(0).min() > 0.15 * TONE_AMPLITUDE
    has_mixed_channels = (amplitudes > 0.15 * TONE_AMPLITUDE).sum(1).max() > 1
    assert ("mixed down" in caplog.text) == has_mixed_channels
    if layout in DISCRETE_LAYOUTS and len(frequencies) <= 8:
        assert amplitudes.argmax(0).tolist() == list(range(len(frequencies)))


@pytest.mark.parametrize("layout", ["2.1", "5.1", "7.1"])
@pytest.mark.parametrize("lfe_frequency", [60, 3000])
def test_full_band_channel_that_is_labeled_lfe_is_audible(render_video, tmp_path, caplog, layout, lfe_frequency):
    frequencies = write_tones(tmp_path / "in.mov", layout, lfe_frequency)
    output = render_video(tmp_path / "in.mov", "out.mp4")
    assert measure_tones(output, frequencies).max(0).min() > 0.8 * TONE_AMPLITUDE
    assert ("treated as discrete" in caplog.text) == (lfe_frequency == 3000)


def test_hidden_style_and_drawings_do_not_reach_converted_subtitles(render_video, tmp_path):
    styles = ASS_STYLES.format("Default").replace("&H00", "&HFF")
    events = ASS_EVENTS.replace(",,A ", ",,{\\pos(1,1)\\p1}m 0 0 l 9 9{\\p0}A ")
    Path("words.ass").write_text("[Script Info]\nScriptType: v4.00+\n\n" + styles + events)
    run_ffmpeg("-f lavfi -i testsrc2=s=32x32:r=2:d=1 -i words.ass -c:s copy", tmp_path / "in.mkv")
    with av.open(render_video(tmp_path / "in.mkv", "out.mp4")) as container:
        (sample,) = (bytes(packet) for packet in container.demux(subtitles=0) if packet.size > 2)
    assert sample[2:].startswith(b"A low and cold tide") and sample[-1] == 255  # the last style record's opacity


@pytest.mark.parametrize("suffix", [".mp4", ".mov"])
@pytest.mark.parametrize("style_name", ["Main", "Default", "default", None])
def test_formatted_subtitle_words_are_visible(render_video, tmp_path, style_name, suffix):
    styles = ASS_STYLES.format(style_name) if style_name else ""
    Path("words.ass").write_text("[Script Info]\nScriptType: v4.00+\n\n" + styles + ASS_EVENTS)
    run_ffmpeg("-f lavfi -i testsrc2=s=32x32:r=2:d=1 -i words.ass -c:s copy", tmp_path / "in.mkv")
    with av.open(render_video(tmp_path / "in.mkv", "out" + suffix)) as container:
        (sample,) = (bytes(packet) for packet in container.demux(subtitles=0) if packet.size > 2)
    # 3GPP TS 26.245 style records: start, end, font, face flags, font size, RGBA.
    records = list(struct.iter_unpack(">6xBB3xB", sample[sample.index(b"styl") + 6 :]))
    assert {face for face, _, _ in records} >= {1, 2}
    assert all(font_size > 0 and opacity == 255 for _, font_size, opacity in records)
