"""Renders on real Ray nodes, all on the loopback interface."""

import ipaddress
import json
import secrets
import signal
import socket
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected, create_clip, decode_frames, run_cli, start_cli, wait_until
from long_renders import create_film, describe_container, list_names, read_manifest

from brushcam.pipeline.checkpoint.directory import has_checkpoint

# Without smoothing, workers give exactly the frames of one process.
OPTIONS = ("--codec", "ffv1", "--steady", 0, "--size", 32)


@pytest.fixture(autouse=True)
def ray_directory(monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # each of Ray's processes would compile it again
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as directory:  # short, as it holds sockets
        monkeypatch.setenv("RAY_TMPDIR", directory)
        yield Path(directory)


@pytest.fixture
def cluster(monkeypatch):
    """Two nodes with one CPU each. Like the private instance, they contact no other host."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    from ray.cluster_utils import Cluster

    with monkeypatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(num_cpus=1, resources={"TPU": 0}, include_dashboard=False, node_ip_address="127.0.0.1")
    yield cluster
    cluster.shutdown()


def stop_busy_worker(parent):
    """Suspend a worker under `parent` in the middle of a task, and return it."""
    for process in parent.children(recursive=True):
        with suppress(psutil.Error):
            if "ray::run_task" in process.cmdline():
                process.suspend()
                if "ray::run_task" in process.cmdline():
                    return process
                process.resume()
    return None


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_equal_videos(path, expected_path):
    assert describe_container(path) == describe_container(expected_path)
    assert np.array_equal(decode_frames(path), decode_frames(expected_path))


def test_render_survives_the_loss_of_a_node(cluster):
    create_film("in.mkv", seconds=40, audio_seconds=42, frame_rate=3)
    (node,) = cluster.worker_nodes
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    with start_cli("video", "in.mkv", "-o", "out.mkv", "--cluster", cluster.address, *OPTIONS) as driver:
        try:
            worker = wait_until(lambda: stop_busy_worker(raylet), seconds=180)
            raylet.kill()
            with suppress(psutil.NoSuchProcess):
                worker.kill()
            errors = driver.communicate(timeout=300)[1]
        finally:
            driver.kill()
    assert driver.returncode == 0, errors
    assert invoke_cli("video", "in.mkv", "-o", "expected.mkv", *OPTIONS).returncode == 0
    assert_equal_videos("out.mkv", "expected.mkv")


def test_private_instance_is_local_and_a_killed_batch_resumes(ray_directory):
    Path("in").mkdir()
    create_film("in/long.mkv", seconds=150, audio_seconds=150, frame_rate=2)
    create_clip(Path("in/short.mkv"))
    arguments = "video", "in", "-o", "out", "--workers", 2, "--resume", "--json", *OPTIONS
    with start_cli(*arguments) as driver:
        try:
            wait_until(
                lambda: has_checkpoint(Path("out/long.mkv")) and read_manifest("out/long.mkv")["frame_count"], 180
            )
            parent = psutil.Process(driver.pid)
            worker = wait_until(lambda: stop_busy_worker(parent))  # so that the batch cannot end
            processes = [parent, *parent.children(recursive=True)]
            addresses, command_lines = set(), []
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    command_lines.append(" ".join(process.cmdline()))
                    for connection in process.net_connections():
                        addresses |= {address.ip for address in (connection.laddr, connection.raddr) if address}
            worker.resume()
        finally:
            driver.kill()
    assert driver.returncode == -signal.SIGKILL
    assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)
    assert not any("dashboard.py" in line for line in command_lines)  # the process that reports usage
    wait_until(lambda: not any(map(is_running, processes)), seconds=120)

    earlier_names = list_names(ray_directory)
    result = run_cli(*arguments)
    assert result.returncode == 0 and len(json.loads(result.stdout)) == 2, result.stderr
    assert "resuming after" in result.stderr
    assert list_names("out") == ["long.mkv", "short.mkv"] and list_names(ray_directory) == earlier_names
    assert invoke_cli("video", "in", "-o", "expected", *OPTIONS).returncode == 0
    for name in ("long.mkv", "short.mkv"):
        assert_equal_videos(f"out/{name}", f"expected/{name}")


def test_unreachable_cluster_is_one_line():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert_rejected(invoke_cli("video", create_clip(Path("in.mp4")), "--cluster", address), "cannot reach", address)
    assert list_names() == ["in.mp4"]
