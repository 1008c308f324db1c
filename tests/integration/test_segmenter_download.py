"""The segmentation model's download, from a local server."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from fakes import create_fake_stylizer
from helpers import assert_rejected
from PIL import Image

from brushcam import BrushcamError
from brushcam.masks import model_file


class ModelHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.content_length))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(segmenter_path, portrait, fake_model, tmp_path, monkeypatch):
    Image.fromarray(portrait).save("photo.png")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), ModelHandler) as server:
        server.status, server.body, server.request_count = 200, segmenter_path.read_bytes(), 0
        server.content_length = len(server.body)
        monkeypatch.setattr(model_file, "MODEL_URL", f"http://127.0.0.1:{server.server_port}/model.tflite")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def stylize_photo(*options):
    return invoke_cli("image", "photo.png", "-o", "out.png", "--overwrite", "--mask", "background", *options)


def test_model_is_announced_and_downloaded_once(server):
    first, second = stylize_photo(), stylize_photo()
    assert (first.returncode, second.returncode, server.request_count) == (0, 0, 1)
    assert f"downloading the person segmentation model (249 KB, Apache-2.0) from {model_file.MODEL_URL}" in first.stderr
    assert "downloading" not in second.stderr
    assert model_file.get_cache_path().read_bytes() == server.body


def test_no_download_without_a_setting_that_needs_it(server, portrait):
    create_fake_stylizer(mask=np.eye(2), preserve_color=True)(portrait)
    assert server.request_count == 0


@pytest.mark.parametrize("fault", ["wrong_bytes", "truncated", "not_found"])
def test_failed_download_is_not_cached_and_names_both_remedies(server, fault):
    server.status = 404 if fault == "not_found" else 200
    server.body = {"wrong_bytes": server.body[::-1], "truncated": server.body[:1000], "not_found": b""}[fault]
    result = stylize_photo()
    assert result.returncode == 1
    error_line = result.stderr.splitlines()[-1]
    assert all(text in error_line for text in (model_file.MODEL_URL, "network access", "--segmenter"))
    assert not Path("cache").exists() and not Path("out.png").exists()


def test_connection_error_states_its_cause(server):
    server.shutdown()
    server.server_close()
    assert "(Connection refused): run once with network access" in stylize_photo().stderr


@pytest.mark.parametrize(
    "change_settings",
    [
        lambda stylizer: setattr(stylizer, "mask", "person"),
        lambda stylizer: setattr(stylizer, "person_alpha", 0.2),
        lambda stylizer: stylizer.fade_to("udnie", mask="person"),
        lambda stylizer: stylizer.set_timeline([{"at": 0, "mask": "person"}]),
    ],
)
def test_failed_download_changes_no_setting_and_can_be_retried(server, portrait, change_settings):
    stylizer = create_fake_stylizer(steady=0)
    expected = stylizer(portrait, 0)
    server.status = 503
    with pytest.raises(BrushcamError, match="cannot download"):
        change_settings(stylizer)
    assert np.array_equal(stylizer(portrait, 1), expected)
    server.status = 200
    change_settings(stylizer)
    assert not np.array_equal(stylizer(portrait, 2), expected)


def test_damaged_cache_is_replaced(server):
    model_file.get_cache_path().parent.mkdir(parents=True)
    model_file.get_cache_path().write_bytes(server.body[:-1])
    assert stylize_photo().returncode == 0
    assert model_file.get_cache_path().read_bytes() == server.body


def test_unwritable_cache_is_only_a_warning():
    Path("cache").touch()
    result = stylize_photo()
    assert result.returncode == 0 and "is not cached" in result.stderr


def test_local_copy_needs_no_download_and_is_never_replaced(server):
    Path("model.png").write_bytes(server.body)
    assert stylize_photo("--segmenter", "model.png").returncode == 0
    assert_rejected(stylize_photo("--segmenter", "model.png", "-o", "model.png"), "is an input")
    assert server.request_count == 0


@pytest.mark.parametrize(("name", "cause"), [("missing", "cannot read"), (".", "cannot read"), ("photo.png", "is not")])
def test_invalid_local_copy_is_rejected(server, name, cause):
    assert_rejected(stylize_photo("--segmenter", name), name, cause)
    assert server.request_count == 0
