"""Renders in real worker processes, and on real Ray nodes that are all on the loopback interface."""

import json
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected, create_clip, start_cli, wait_until
from long_renders import create_film, describe_container, list_names, read_images, read_manifest

from brushcam import BrushcamError
from brushcam.backends.devices import RuntimeOptions
from brushcam.pipeline.checkpoint.directory import has_checkpoint
from brushcam.pipeline.distributed.selection import open_worker_pool

# Without smoothing, workers give exactly the frames of one process.
OPTIONS = ("--codec", "ffv1", "--steady", 0, "--size", 32, "--threads", 1)


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes with one CPU each. Neither they nor a driver that the test starts contact another host."""
    directory = TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)  # short, as it holds sockets
    monkeypatch.setenv("RAY_TMPDIR", directory.name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # each of Ray's processes would compile it again
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_enable_metrics_collection", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # despite its name, loopback only on every system
    from ray.cluster_utils import Cluster

    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    # That process queries cloud metadata addresses even with usage reports off, and so does counting TPUs.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    options = {"num_cpus": 1, "resources": {"TPU": 0}, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
    with directory:
        cluster = Cluster()
        try:
            for gpu_count in (1, 0):  # Ray also counts GPUs that CUDA does not run on
                cluster.add_node(num_gpus=gpu_count, **options)
            yield cluster
        finally:
            cluster.shutdown()


def stop_busy_worker(parent):
    """Suspend a Ray worker under `parent` in the middle of a task, and return it."""
    for process in parent.children(recursive=True):
        with suppress(psutil.Error):
            if "ray::run_on_node" in process.cmdline():
                process.suspend()
                if "ray::run_on_node" in process.cmdline():
                    return process
                process.resume()
    return None


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_equal_videos(path, expected_path):
    assert describe_container(path) == describe_container(expected_path)
    assert np.array_equal(read_images(path), read_images(expected_path))


def test_render_survives_the_loss_of_a_node(cluster):
    create_film("in.mkv", seconds=60, audio_seconds=10, frame_rate=0.4)
    (node,) = cluster.worker_nodes
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    with start_cli("video", "in.mkv", "-o", "out.mkv", "--cluster", cluster.address, *OPTIONS) as driver:
        try:
            worker = wait_until(lambda: driver.poll() is not None or stop_busy_worker(raylet), seconds=180)
            assert driver.poll() is None, driver.communicate()[1]
            raylet.kill()
            with suppress(psutil.NoSuchProcess):
                worker.kill()
            errors = driver.communicate(timeout=300)[1]
        finally:
            driver.kill()
    assert driver.returncode == 0, errors
    assert invoke_cli("video", "in.mkv", "-o", "expected.mkv", *OPTIONS).returncode == 0
    assert_equal_videos("out.mkv", "expected.mkv")


def test_unreachable_cluster_is_one_line_and_ray_would_send_no_directory():
    program = "from brushcam.cli import main\ntry: main()\nfinally: from ray._private import ray_constants as c; "
    program += "print(c.RAY_ENABLE_UV_RUN_RUNTIME_ENV)"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        command = [sys.executable, "-c", program, "video", create_clip(Path("in.mp4")), "--cluster", address]
        result = subprocess.run(command, capture_output=True, text=True)
    assert_rejected(result, "cannot reach", address)
    assert result.stdout == "False\n" and list_names() == ["in.mp4"]


def test_ray_that_was_imported_under_uv_run_is_refused(monkeypatch):
    monkeypatch.setenv("UV", "uv")
    monkeypatch.delenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", raising=False)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(BrushcamError, match="would upload"):
        open_worker_pool(None, "127.0.0.1:1", describe_stylizer("cpu"))


def test_workers_exit_with_a_killed_driver_and_its_batch_resumes():
    Path("in").mkdir()
    create_film("in/long.mkv", seconds=150, audio_seconds=10, frame_rate=0.4)
    create_clip(Path("in/short.mkv"), seconds=0.3)
    arguments = "video", "in", "-o", "out", "--workers", 1, "--resume", "--json", *OPTIONS
    with start_cli(*arguments) as driver:
        try:
            output = Path("out/long.mkv")
            wait_until(lambda: driver.poll() or (has_checkpoint(output) and read_manifest(output)["frame_count"]), 180)
            processes = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.kill()
    assert driver.returncode == -signal.SIGKILL and processes
    wait_until(lambda: not any(map(is_running, processes)))

    result = invoke_cli(*arguments)
    assert result.returncode == 0 and len(json.loads(result.stdout)) == 2, result.stderr
    assert "resuming after" in result.stderr and list_names("out") == ["long.mkv", "short.mkv"]
    assert invoke_cli("video", "in", "-o", "expected", *OPTIONS).returncode == 0
    for name in ("long.mkv", "short.mkv"):
        assert_equal_videos(f"out/{name}", f"expected/{name}")


def test_script_needs_no_main_guard_and_no_ray():
    create_clip(Path("in.mp4"), seconds=0.3)
    Path("script.py").write_text(
        "import sys, brushcam\nprint('started')\nsys.modules['ray'] = None\n"
        "print(brushcam.stylize_video('in.mp4', 'out.mp4', workers=2, threads=1).frames)"
    )
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert (result.stdout, result.stderr) == ("started\n3\n", "")


def describe_stylizer(device):
    return SimpleNamespace(
        runtime_options=RuntimeOptions(), model=SimpleNamespace(runtime=SimpleNamespace(device=device))
    )


def test_task_is_retried_with_its_setup_if_its_worker_dies(monkeypatch):
    monkeypatch.setattr("brushcam.pipeline.distributed.process_pool.MAX_RETRIES", 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    # The tasks are `eval`, so each setup is an expression.
    dies_once = "__import__('os').environ['CUDA_VISIBLE_DEVICES'] if __import__('os').path.exists('died') else "
    dies_once += "(open('died', 'w'), __import__('os')._exit(1))"
    with open_worker_pool(1, None, describe_stylizer("cuda")) as pool:
        assert [pool.submit_task(eval, dies_once).result() for _ in range(2)] == ["3", "3"]
        with pytest.raises(BrushcamError, match="died 2 times"):
            pool.submit_task(eval, "__import__('os')._exit(1)").result()


@pytest.mark.parametrize(
    ("worker_count", "job_count", "expected"), [(5, 1, None), (8, 1, "software"), (2, 9, None), (3, 9, "software")]
)
def test_more_than_six_encoders_are_software(worker_count, job_count, expected):
    with open_worker_pool(worker_count, None, describe_stylizer("coreml"), job_count) as pool:
        assert pool.encoder_name == expected and not pool.uses_gpus
