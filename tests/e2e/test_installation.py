"""The package, its types, and environments with missing or broken parts."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import (
    assert_rejected,
    run_cli,
)

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_unavailable_cuda_is_an_error(style_path, monkeypatch, backend):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert_rejected(run_cli("image", style_path, "--device", "cuda", "--backend", backend), "CUDA is not working")


@pytest.mark.skipif(sys.platform != "linux", reason="uses an empty file as nvidia-smi")
def test_unused_nvidia_gpu_is_reported_with_a_fix(style_path, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_cli("image", style_path)
    assert result.returncode == 0 and "(cpu, onnx, int8)" in result.stderr
    # The first is for a machine with no driver, and the second for one whose GPU is hidden.
    assert any(fix in result.stderr for fix in ("install one for CUDA 13", "check nvidia-smi and CUDA_VISIBLE_DEVICES"))


def test_doctor_runs_when_a_library_is_broken(tmp_path):
    (tmp_path / "cv2.py").touch()  # what uninstalling one of two builds leaves
    result = run_cli("doctor")
    assert result.returncode == 1 and "PROBLEM" in result.stdout and not result.stderr


def test_wheel_contains_every_module_and_the_model(tmp_path):
    shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__"))
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", ".", "source"], check=True, capture_output=True)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    for directory in ("realtime", "export", "training", "benchmarks"):
        for file in Path("source", directory).rglob("*.*"):
            assert (
                "brushcam" / file.relative_to("source/realtime" if directory == "realtime" else "source")
            ).as_posix() in packed


def test_mypy_checks_keywords_in_a_user_program():
    Path("brushcam").symlink_to(ROOT / "realtime")  # mypy cannot follow an editable installation
    calls = [
        "stylize_video('a', 'b', alpha=0.5, device='cpu', progress=print).fps",
        "stylize_video('a', 'b', alhpa=1)",
        "stylize_image('a', 'b', alhpa=1)",
        "stylize_image('a', 'b', device='gpu')",
        "list_styles()[0].upper() + brushcam.__version__",
        "stylise_video",
    ]
    Path("program.py").write_text("\n".join(["import brushcam", *(f"brushcam.{call}" for call in calls)]))
    # The dependencies' own types have no effect on the result, and take minutes to analyze.
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent", "program.py"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    errors = re.findall(r"program\.py:(\d+): error: .*\[(.*)\]", output)
    assert errors == [("3", "call-arg"), ("4", "call-arg"), ("5", "arg-type"), ("7", "attr-defined")], output
