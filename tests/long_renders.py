"""Sources for the tests of checkpoints and workers, and comparing their results."""

import json
import zipfile
from pathlib import Path

import av
import numpy as np
from helpers import run_ffmpeg

from brushcam.media.sequence_reader import open_video

_SUBTITLES = "1\n00:00:00,500 --> 00:00:02,500\nOne\n\n2\n00:00:03,000 --> 00:00:03,400\nTwo\n"
_CHAPTERS = ";FFMETADATA1\n" + "".join(
    f"[CHAPTER]\nTIMEBASE=1/1\nSTART={start}\nEND={start + 2}\ntitle=At {start}\n" for start in (0, 2)
)
OPEN_GOP_OPTIONS = "-c:v libx264 -bf 3 -x264-params open-gop=1:keyint=7:min-keyint=7:scenecut=0:b-adapt=0"
_films = {}


def create_film(path, seconds=4, audio_seconds=6, frame_rate=10):
    """Open GOPs, a variable frame rate, two audio tracks that outlast the video, subtitles and chapters."""
    if (key := (Path(path).suffix, seconds, audio_seconds, frame_rate)) in _films:
        Path(path).write_bytes(_films[key])
        return Path(path)
    Path("film.srt").write_text(_SUBTITLES)
    Path("film.txt").write_text(_CHAPTERS)
    run_ffmpeg(
        f"-f lavfi -i testsrc2=s=96x64:r={frame_rate}:d={seconds} -f lavfi -i sine=r=8000:d={audio_seconds}",
        "-i film.srt -i film.txt -map 0 -map 1 -map 1 -map 2 -map_chapters 3 -c:a:0 aac -c:a:1 flac -c:s srt",
        ["-vf", "select='lt(mod(n,11),9)'", "-vsync", "vfr"],
        OPEN_GOP_OPTIONS,
        Path(path),
    )
    for name in ("film.srt", "film.txt"):
        Path(name).unlink()
    _films[key] = Path(path).read_bytes()
    return Path(path)


def describe_container(path):
    """Every timestamp, every packet that is not video, and the chapters."""
    packets = {}
    with av.open(f"file:{path}") as container:
        for packet in container.demux():
            if packet.size:
                content = None if packet.stream.type == "video" else bytes(packet)
                packets.setdefault(packet.stream.index, []).append((packet.pts, packet.duration, content))
        return packets, container.chapters()


def read_manifest(output):
    with zipfile.ZipFile(f"{output}.checkpoint/checkpoint.zip") as archive:
        return json.loads(archive.read("checkpoint.json"))


def read_images(path):
    with open_video(path) as reader:
        return np.array([frame.to_array() for frame in reader.read_frames()])


def list_names(directory="."):
    return sorted(path.name for path in Path(directory).iterdir())
