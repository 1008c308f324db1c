"""`brushcam doctor`. Each check imports what it checks, so that a broken library is a finding and not a crash."""

import platform
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from importlib.util import find_spec
from typing import NamedTuple

import click

from brushcam.cli.console import json_option, print_json, print_table
from brushcam.core.errors import BrushcamError, format_error, format_extra_advice

_REQUIRED_PACKAGES = ("brushcam", "numpy", "av", "pillow", "pygame-ce")
# Builds that install into the same directory, so that each overwrites the other.
_CONFLICTING_BUILDS = {
    "OpenCV": ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    "ONNX Runtime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino"),
    "pygame": ("pygame", "pygame-ce"),
}
_EXTRAS = {"torch": ("torch", "training, export and the torch backend"), "pillow-heif": ("heic", "HEIC images")}


class Finding(NamedTuple):
    """The field names and the subjects are the keys and values of `--json`."""

    subject: str
    state: str
    fix: str = ""
    broken: bool = False  # as opposed to optional and absent


@click.command()
@json_option
def doctor(as_json: bool) -> int:
    """Check this installation, and suggest a fix for each problem."""
    findings = list(_check_packages())
    checks = {
        "painting": _check_stylization,
        "devices": _check_devices,
        "cameras": _check_cameras,
        "display": _check_display,
        "encoders": _check_encoders,
    }
    for subject, check in checks.items():
        try:
            findings += check()
        except Exception as error:  # a broken library is what this command is for
            findings.append(Finding(subject, format_error(error), "reinstall brushcam in a new environment", True))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        rows = ([finding.subject, "PROBLEM: " * finding.broken + finding.state, finding.fix] for finding in findings)
        print_table(["Check", "Result", "Fix"], rows)
    return int(any(finding.broken for finding in findings))


def _check_packages() -> Iterator[Finding]:
    versions = {package.name.lower().replace("_", "-"): package.version for package in distributions() if package.name}
    yield Finding("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for name in _REQUIRED_PACKAGES:
        yield Finding(name, versions.get(name, "missing"))
    for library, builds in _CONFLICTING_BUILDS.items():
        installed_builds = [name for name in builds if name in versions]
        state = ", ".join(f"{name} {versions[name]}" for name in installed_builds)
        if len(installed_builds) > 1:
            uninstall_command = f"uv pip uninstall --python {sys.executable} {' '.join(installed_builds)}"
            yield Finding(library, f"{state} overwrite each other", f"{uninstall_command}, then install brushcam", True)
        elif library != "pygame":
            yield Finding(library, state or "missing")
    for name, (extra, purpose) in _EXTRAS.items():
        fix = "" if name in versions else f"for {purpose}, {format_extra_advice(extra)}"
        yield Finding(name, versions.get(name, "not installed"), fix)


def _check_stylization() -> Iterator[Finding]:
    from brushcam.engine.stylizer import Stylizer
    from brushcam.imaging.scene import draw_scene

    stylizer = Stylizer()
    stylizer(draw_scene(0, (64, 48)))
    yield Finding("painting", f"works; by default on {stylizer.running_on}")


def _check_devices() -> Iterator[Finding]:
    from brushcam.backends.devices import has_nvidia_gpu
    from brushcam.backends.onnx_sessions import open_accelerated_session
    from brushcam.backends.selection import describe_model
    from brushcam.models.directory import DEFAULT_MODEL
    from brushcam.models.manifest import STEP_GRAPHS

    try:
        open_accelerated_session(describe_model(DEFAULT_MODEL).get_graph(STEP_GRAPHS["fp16"]), "cuda")
    except BrushcamError as error:
        yield Finding("devices", *(("cpu; the NVIDIA GPU is unused", str(error)) if has_nvidia_gpu() else ("cpu", "")))
    else:
        yield Finding("devices", "cpu, cuda")
    if find_spec("torch"):
        from brushcam.backends.torch_devices import probe_devices

        yield Finding("torch devices", ", ".join(name for name, is_usable in probe_devices().items() if is_usable))


def _check_cameras() -> Iterator[Finding]:
    from brushcam.live.cameras import list_cameras

    if cameras := list_cameras():
        yield from (Finding(f"camera {index}", name) for index, name in cameras.items())
    else:
        yield Finding("cameras", "none", "connect one, or use --source demo or a file")


def _check_display() -> Iterator[Finding]:
    from brushcam.live.window import Window

    try:
        with Window():
            yield Finding("display", "available")
    except BrushcamError:
        yield Finding("display", "none", "use live --no-window --record FILE")


def _check_encoders() -> Iterator[Finding]:
    from brushcam.media.encode.encoder import can_open_encoder
    from brushcam.media.formats import ENCODERS

    for codec, encoders in ENCODERS.items():
        working = [name for name in encoders if can_open_encoder(codec, name, (640, 360))]
        fix = "" if working else "install av from its wheel, which has every encoder"
        yield Finding(f"{codec} encoder", ", ".join(working) or "none", fix, broken=not working and codec == "h264")
