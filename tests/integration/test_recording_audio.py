"""The sound of recordings, measured in the encoded files. Minutes pass on a simulated clock."""

import heapq
import threading
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from audio_fakes import SAMPLE_RATE, install_sounddevice
from fake_streams import FakeClock, create_chunk
from fakes import create_fake_stylizer
from helpers import create_clip, decode_frames, list_streams, probe_media, read_timestamps, run_ffmpeg, write_frames
from live_fakes import StillSource, YieldingClock, run_script, yield_until

from brushcam import BrushcamError
from brushcam.core.cancellation import CancellationToken
from brushcam.core.frame import Frame
from brushcam.live.controller import LiveController
from brushcam.live.microphone import Microphone
from brushcam.live.reconnection import ReconnectingSource
from brushcam.live.recorder import Recorder
from brushcam.live.sources import ClipSource
from brushcam.media.audio.pcm import shift_packet
from brushcam.media.protocols import Chunk

MAX_SYNC_ERROR_SECONDS = 0.04
BIT_COUNT = 16
ANALYSIS_RATE = 4000


class InlineExecutor(Executor):
    def __init__(self, worker_count):
        pass

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


@pytest.fixture(autouse=True)
def _encode_inline(monkeypatch):
    """A simulated clock would outrun the encoder's thread."""
    for module in ("recorder", "microphone"):
        monkeypatch.setattr(f"brushcam.live.{module}.ThreadPoolExecutor", InlineExecutor)


def draw_index(index):
    """Return a 128x16 frame with one bar for each bit of `index`."""
    bits = (index >> np.arange(BIT_COUNT)) & 1
    return np.broadcast_to((60 + 130 * bits).astype(np.uint8).repeat(8)[:, None], (16, 128, 3)).copy()


def read_indices(path):
    return (decode_frames(path)[:, 8, 4::8, 1] > 125) @ (1 << np.arange(BIT_COUNT))


def find_beep_times(path):
    """Return each onset's time when the samples are played back to back, so that any drift accumulates."""
    raw = run_ffmpeg("-i", Path(path), f"-map 0:a -ac 1 -ar {ANALYSIS_RATE} -f f32le -")
    loud_times = np.flatnonzero(np.abs(np.frombuffer(raw, np.float32)) > 0.15) / ANALYSIS_RATE
    report = probe_media(path, *"-select_streams a:0 -read_intervals %+1 -show_entries frame=pts_time".split())
    start_time = float(report["frames"][0]["pts_time"])
    return start_time + loud_times[np.diff(loud_times, prepend=-1) > 0.3]


def measure_sync_errors(path, frame_rate, beep_offset, period):
    """Return the seconds by which each beep follows the picture. The scene beeps at `beep_offset` in each `period`."""
    frame_times, scene_times = read_timestamps(path), read_indices(path) / frame_rate
    beep_times = find_beep_times(path)
    nearest = np.abs(frame_times - beep_times[:, None]).argmin(1)
    errors = scene_times[nearest] + beep_times - frame_times[nearest] - beep_offset
    return (errors + period / 2) % period - period / 2


def create_beeping_clip(name, frame_count, audio_options):
    """10 fps, with a beep at 0.5 s and audio that ends before the video."""
    write_frames("silent.mkv", [draw_index(index) for index in range(frame_count)], range(0, 100 * frame_count, 100))
    beep = f"aevalsrc=0.8*sin(3000*t)*between(t\\,0.5\\,0.6):s=44100:d={frame_count / 10 - 0.27}"
    run_ffmpeg("-i silent.mkv -f lavfi -i", [beep], "-vf fps=10:eof_action=pass", audio_options, Path(name))
    return name


def record_chunks(source, path, seconds):
    with closing(Recorder(Path(path), has_source_audio=True)) as recorder, closing(source.read_chunks()) as chunks:
        for chunk in chunks:
            if chunk.frame and chunk.frame.timestamp >= seconds:
                break
            recorder.write(chunk)


def simulate_camera_and_microphone(path, monkeypatch, seconds, drift, has_adc_times, delay_seconds=0):
    """A 30 fps scene that beeps every 10 s from 5 s. Frames drop and stall; callbacks are late and lose samples."""
    random = np.random.default_rng(0)
    sounddevice = install_sounddevice(monkeypatch)
    clock = FakeClock(start_time := 5000.0)
    recorder = Recorder(Path(path), microphone=Microphone(delay_seconds=delay_seconds, clock=clock))
    (stream,) = sounddevice.streams
    true_rate = SAMPLE_RATE * (1 + drift)

    def generate_frames():
        for index in range(30 * seconds):
            time = index / 30
            if random.random() < 0.15 and not 52 < time % 60 < 57:
                frame = Frame(draw_index(index), Fraction(index, 30))
                yield time + 0.2, recorder.write, [Chunk(frame, capture_time=start_time + time)]

    def generate_blocks():
        callback_time, has_overflow = 0, False
        for first_sample in range(0, int(seconds * true_rate), stream.blocksize):
            times = (first_sample + np.arange(stream.blocksize)) / true_rate
            if 24.2 < times[0] % 60 < 24.6:
                has_overflow = True
                continue
            lateness = random.exponential(0.01) + 0.3 * (random.random() < 0.005)
            callback_time = max(callback_time, times[0] + stream.latency + lateness)
            samples = 0.8 * np.sin(3000 * times) * ((times - 5) % 10 < 0.1)
            # The stream's clock has its own origin, and is read before the callback waits for the interpreter.
            stream_times = (77 + times[0], 77 + times[0] + stream.latency) if has_adc_times else (0, 0)
            yield callback_time, stream.deliver_block, [samples, *stream_times, has_overflow]
            has_overflow = False

    for time, function, arguments in heapq.merge(generate_frames(), generate_blocks(), key=lambda event: event[0]):
        clock.time = start_time + time
        function(*arguments)
    recorder.close()
    assert stream.closed


def test_drifting_microphone_stays_in_sync(monkeypatch):
    simulate_camera_and_microphone("out.mp4", monkeypatch, 120, drift=2500e-6, has_adc_times=True)  # 300 ms in all
    errors = measure_sync_errors("out.mp4", 30, 5, 10)
    print(f"sync error: {1000 * errors.min():.1f} to {1000 * errors.max():.1f} ms")
    assert len(errors) == 12
    assert np.abs(errors).max() < MAX_SYNC_ERROR_SECONDS


def test_slow_microphone_without_timestamps_follows_its_delay(monkeypatch):
    simulate_camera_and_microphone("out.mkv", monkeypatch, 40, drift=-3000e-6, has_adc_times=False, delay_seconds=0.2)
    assert measure_sync_errors("out.mkv", 30, 5, 10) == pytest.approx([0.2] * 4, abs=MAX_SYNC_ERROR_SECONDS)


def test_looping_file_stays_in_sync_for_twenty_loops_while_frames_drop():
    clock = YieldingClock()
    source = ClipSource(create_beeping_clip("in.mp4", 31, "-c:a aac"), clock)
    controller = LiveController(create_fake_stylizer(alpha=0), clock=clock)
    write_chunk = (recorder := Recorder(Path("out.mp4"), has_source_audio=True)).write

    def stall_after_write(chunk):
        write_chunk(chunk)
        resume_time = clock.time + 0.3
        for _ in yield_until(lambda: clock.time > resume_time or token.is_cancelled):
            token.wait(0.001)
        if chunk.frame and chunk.frame.timestamp > 62:
            token.cancel()

    recorder.write, token = stall_after_write, CancellationToken()
    summary = controller.run_stream(source, token, recorder=recorder)
    errors = measure_sync_errors("out.mp4", 10, 0.5, 3.1)
    print(f"sync error: {1000 * errors.min():.1f} to {1000 * errors.max():.1f} ms; {summary}")
    assert summary["dropped"] > summary["frames"]
    assert len(errors) >= 20
    assert np.abs(errors).max() < MAX_SYNC_ERROR_SECONDS


@pytest.mark.parametrize(
    ("source_name", "audio_options", "output_name"),
    [
        ("in.mkv", "-c:a ac3 -ac 6", "out.webm"),
        ("in.ts", "-c:v libx264 -c:a mp2", "out.mkv"),
        ("in.mov", "-c:a pcm_u8 -ar 8000", "out.mov"),
    ],
)
def test_any_codec_is_recorded_in_any_container(source_name, audio_options, output_name):
    clock = FakeClock()
    source = ClipSource(create_beeping_clip(source_name, 12, audio_options), clock)
    record_chunks(ReconnectingSource(source, clock), output_name, 3.5)
    assert measure_sync_errors(output_name, 10, 0.5, 1.2) == pytest.approx([0] * 3, abs=MAX_SYNC_ERROR_SECONDS)


def test_sound_resumes_in_sync_after_a_disconnection():
    class DisconnectingSource(ClipSource):
        def read_chunks(self):
            for chunk in super().read_chunks():
                if chunk.frame and chunk.frame.timestamp > 1:
                    clock.sleep(6.33)
                    raise BrushcamError("disconnected")
                yield chunk

    clock = FakeClock()
    source = DisconnectingSource(create_beeping_clip("in.mp4", 12, ""), clock)
    source.can_reconnect = True
    record_chunks(ReconnectingSource(source, clock), "out.mp4", 17)
    assert measure_sync_errors("out.mp4", 10, 0.5, 1.2) == pytest.approx([0] * 3, abs=MAX_SYNC_ERROR_SECONDS)


def test_jump_in_the_timestamps_of_a_stream_is_not_recorded_as_a_gap():
    class JumpingSource(ClipSource):
        def read_chunks(self):
            for chunk in super().read_chunks():
                if chunk.frame:
                    jump = 3600 * (chunk.frame.timestamp > 1)
                    frame = replace(chunk.frame, timestamp=chunk.frame.timestamp + jump)
                    yield Chunk(frame, [shift_packet(packet, jump) for packet in chunk.packets])

    clock = FakeClock()
    record_chunks(
        ReconnectingSource(JumpingSource(create_beeping_clip("in.mp4", 12, ""), clock), clock), "out.mp4", 3.5
    )
    assert measure_sync_errors("out.mp4", 10, 0.5, 1.2) == pytest.approx([0] * 3, abs=MAX_SYNC_ERROR_SECONDS)


def test_recording_that_starts_in_the_middle_has_sound_from_its_first_frame():
    chunks = ClipSource(str(create_clip(Path("in.mp4"), "-af volume=6", 3, has_audio=True)), FakeClock()).read_chunks()
    with closing(chunks), closing(Recorder(Path("out.mp4"), has_source_audio=True)) as recorder:
        for chunk in [next(chunks) for _ in range(20)][13:]:
            recorder.write(chunk)
    assert find_beep_times("out.mp4") == pytest.approx([0], abs=MAX_SYNC_ERROR_SECONDS)
    assert float(list_streams("out.mp4", "audio")[0]["duration"]) == pytest.approx(0.7, abs=0.06)


def test_video_reaches_the_file_while_the_microphone_is_stalled(monkeypatch, caplog):
    install_sounddevice(monkeypatch)
    clock = FakeClock()
    with closing(Recorder(Path("out.mp4"), microphone=Microphone(clock=clock))) as recorder:
        for index in range(60):
            clock.time = index / 10
            recorder.write(Chunk(create_chunk(index).frame, capture_time=clock.time))
        Path("killed.mp4").write_bytes(Path("out.mp4").read_bytes())
    assert len(decode_frames("killed.mp4")) >= 25
    assert caplog.messages == ["the microphone Microphone Array has stopped, so there is no sound"]
    assert float(list_streams("out.mp4", "audio")[0]["duration"]) == pytest.approx(5.93, abs=0.05)


def record_briefly(controller, source):
    def record_frames():
        controller.toggle_recording()
        yield from yield_until(lambda: any(Path().glob("brushcam-*.mp4")))

    run_script(controller, source, record_frames())
    (path,) = controller.get_status().saved_paths
    return path


@pytest.mark.parametrize(("has_audio", "records_audio"), [(False, True), (True, True), (True, False)])
def test_no_microphone_is_opened_unless_one_is_given(monkeypatch, has_audio, records_audio):
    sounddevice = install_sounddevice(monkeypatch)
    clock = YieldingClock()
    source = ClipSource(str(create_clip(Path("in.mp4"), has_audio=has_audio)), clock)
    path = record_briefly(
        LiveController(create_fake_stylizer(), clock=clock, records_source_audio=records_audio), source
    )
    assert len(list_streams(path, "audio")) == (has_audio and records_audio)
    assert sounddevice.streams == []


def test_microphone_is_open_only_during_a_recording_and_replaces_the_sound_of_the_source(monkeypatch):
    sounddevice = install_sounddevice(monkeypatch)
    clock = YieldingClock()
    controller = LiveController(create_fake_stylizer(), clock=clock, microphone=Microphone(clock=clock))
    assert sounddevice.streams == []
    path = record_briefly(
        controller, ClipSource(str(create_clip(Path("in.mp4"), "-af volume=6", has_audio=True)), clock)
    )
    assert [stream.closed for stream in sounddevice.streams] == [True]
    assert len(find_beep_times(path)) == 0


def test_stopping_closes_the_microphone_while_a_style_loads(monkeypatch):
    sounddevice = install_sounddevice(monkeypatch)
    clock = YieldingClock()
    controller = LiveController(create_fake_stylizer(), clock=clock, microphone=Microphone(clock=clock))
    has_loaded = threading.Event()
    monkeypatch.setattr(controller.settings, "step_style", lambda step: has_loaded.wait(60))
    closed_states = []

    def record_frames():
        controller.start_recording()
        yield from yield_until(lambda: any(Path().glob("brushcam-*.mp4")))
        controller.submit_task(controller.settings.step_style, 1)
        controller.stop_recording()
        closed_states.extend(stream.closed for stream in sounddevice.streams)
        has_loaded.set()

    run_script(controller, StillSource(draw_index(0), clock), record_frames())
    assert closed_states == [True]
    assert len(decode_frames(*controller.get_status().saved_paths))


def test_recording_continues_across_sources():
    clock = YieldingClock()
    controller = LiveController(create_fake_stylizer(alpha=0), clock=clock, output_directory=Path("takes"))
    Path("takes").mkdir()

    def record_frames():
        controller.start_recording()
        end_timestamp = controller.latest_chunk.frame.timestamp + 2
        yield from yield_until(lambda: controller.latest_chunk.frame.timestamp > end_timestamp)

    run_script(
        controller, ClipSource(create_beeping_clip("in.mp4", 12, ""), clock), record_frames(), keep_recording=True
    )
    assert controller.get_status().recording_seconds > 1
    assert controller.get_status().saved_paths == ()
    controller.latest_chunk = None
    run_script(controller, StillSource(draw_index(999), clock), record_frames(), keep_recording=True)
    controller.finish_recording()
    (path,) = controller.get_status().saved_paths
    indices, times = read_indices(path), read_timestamps(path)
    assert path.parent == Path("takes").absolute() and not controller.get_status().is_recording
    assert indices[0] < 12 and indices[-1] == 999
    assert np.ptp(times[indices == 999]) > 1  # the second source's times do not restart
    assert float(list_streams(path, "audio")[0]["duration"]) == pytest.approx(times[-1], abs=0.1)
