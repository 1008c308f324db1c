"""`brushcam studio` in a subprocess, driven by Chromium and by HTTP and WebSocket clients."""

import asyncio
import base64
import http.client
import json
import re
import shlex
import shutil
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlparse

import aiohttp
import cv2
import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import (
    CORNERS,
    assert_rejected,
    compute_rms,
    create_clip,
    create_test_pattern,
    decode_frames,
    list_streams,
    require_program,
    run_ffmpeg,
    sample_corners,
    start_cli,
    wait_until,
    write_frames,
)
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from brushcam import BrushcamError, Stylizer
from brushcam.core.cancellation import CancellationToken
from brushcam.core.directories import get_data_directory
from brushcam.live.access import AccessTokens
from brushcam.live.control_server import open_listener
from brushcam.masks import model_file
from brushcam.media.reader import is_decodable
from brushcam.studio.controller import StudioController
from brushcam.studio.server import run_server

expect.set_options(timeout=60_000)


class StudioProcess:
    def __init__(self, *options):
        self.port = 0
        self.start(*options)

    def start(self, *options):
        self.process = start_cli(
            *"studio --no-browser --camera-size=320x240 --fps=8 --port".split(), self.port, *options
        )
        self.control_url = self.process.stdout.readline().split()[-1]
        self.view_url = self.process.stdout.readline().split()[-1]
        self.port = urlparse(self.control_url).port

    def stop(self):
        self.process.terminate()
        stderr = self.process.communicate(timeout=30)[1]
        assert self.process.returncode == 0 and "Traceback" not in stderr, stderr

    def send_request(self, url, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        path = url.removeprefix(f"http://127.0.0.1:{self.port}")
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")


@pytest.fixture
def studio_options():
    """A test overrides it by parametrization."""
    return []


@pytest.fixture
def studio(studio_options, cached_segmenter, monkeypatch, tmp_path_factory):
    temporary_directory = tmp_path_factory.mktemp("temporary")
    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", str(temporary_directory))
        studio = StudioProcess(*studio_options)
    studio.list_uploads = lambda: list(temporary_directory.glob("brushcam-uploads-*/*"))
    yield studio
    studio.stop()
    assert not studio.list_uploads()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its camera shows the test pattern."""
    require_program("chromium")
    camera_path = tmp_path_factory.mktemp("camera") / "pattern.y4m"
    clip_path = write_frames(camera_path.with_suffix(".mp4"), [create_test_pattern(320, 240)] * 2, [0, 40])
    run_ffmpeg("-i", clip_path, "-r 10", camera_path)
    flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={camera_path}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def page(browser, studio):
    errors = []
    urls = []
    with browser.new_context(viewport={"width": 1000, "height": 760}) as context:
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("request", lambda request: urls.append(request.url))
        context.on("dialog", lambda dialog: dialog.accept())
        page = context.new_page()
        page.goto(studio.control_url)
        expect(get_button(page, "Snapshot")).to_be_enabled()
        yield page
    assert not errors
    assert all(url.startswith(("http://127.0.0.1", "file:")) for url in urls)


def capture_canvas(page):
    encoded = np.frombuffer(page.locator("canvas").screenshot(), np.uint8)
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)


def compute_column_errors(page):
    return np.abs(sample_corners(capture_canvas(page)) - CORNERS).max((0, 2))


def wait_for_new_frame(page):
    previous_image = capture_canvas(page)
    wait_until(lambda: compute_rms(capture_canvas(page), previous_image) > 3)


def drop_file(page, selector, path, name=None):
    """Playwright cannot drag from the desktop, so this dispatches the events that a browser would."""
    script = """(element, [name, encoded]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.fromBase64(encoded)], name));
        for (const type of ["dragover", "drop"]) {
            element.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true }));
        }
    }"""
    page.locator(selector).evaluate(script, [name or path.name, base64.b64encode(path.read_bytes()).decode()])


def download_link(page, name):
    with page.expect_download() as event:
        page.get_by_role("link", name=name, exact=True).click()
    event.value.save_as(path := Path("downloads", event.value.suggested_filename))
    return path


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("studio_options", [["--output-directory", "saved"]])
def test_browser_camera_is_stylized_compared_and_recorded(page, studio, tmp_path):
    page.context.grant_permissions(["camera"])
    page.get_by_role("radio", name="wood-engraving").check()  # monochrome, so that every corner changes
    page.get_by_label("Strength", exact=True).fill("0")
    page.get_by_label("Source").select_option("browser")
    wait_until(lambda: compute_column_errors(page).max() < 30)
    page.get_by_label("Strength", exact=True).press("End")
    wait_until(lambda: compute_column_errors(page).min() > 60)
    page.get_by_label("Before and after", exact=True).check()
    wait_until(lambda: (errors := compute_column_errors(page))[0] < 30 and errors[1] > 60)

    view_page = page.context.new_page()
    view_page.set_viewport_size({"width": 320, "height": 240})
    view_page.goto(studio.view_url)
    wait_until(lambda: capture_canvas(view_page).any())
    assert compute_column_errors(view_page).min() > 60  # never the raw half
    view_page.close()

    get_button(page, "Snapshot").click()
    get_button(page, "Record").click()
    wait_until(lambda: any(map(is_decodable, tmp_path.glob("saved/brushcam-*.mp4"))))
    page.get_by_label("Source").select_option("demo")
    page.get_by_label("Before and after", exact=True).uncheck()
    page.get_by_label("Strength", exact=True).fill("0")
    first_frame = decode_frames(recording_path := next(tmp_path.glob("saved/brushcam-*.mp4")))[0]
    wait_until(lambda: compute_rms(decode_frames(recording_path)[-1], first_frame) > 30)
    page.get_by_role("button", name=re.compile(r"Stop \d:(?!00)\d\d")).click()
    expect(page.get_by_role("status")).to_contain_text(".mp4")
    snapshot_path = next(tmp_path.glob("saved/brushcam-*.png"))
    assert Image.open(snapshot_path).size == (320, 240)
    assert decode_frames(recording_path).shape[1:] == (240, 320, 3)
    for path in (snapshot_path, recording_path):
        assert download_link(page, f"Download {path.name}").read_bytes() == path.read_bytes()


def test_new_bare_view_gets_no_frame_of_a_closed_camera(page, studio):
    page.context.grant_permissions(["camera"])
    page.get_by_label("Strength", exact=True).fill("0")
    page.get_by_label("Source").select_option("browser")
    wait_until(lambda: compute_column_errors(page).max() < 30)
    view_page = page.context.new_page()
    view_page.goto(studio.view_url)  # keeps the stream running
    page.close()
    wait_until(lambda: studio.send_request(studio.control_url + "api/snapshot")[0] == 400)
    view_page.reload()
    view_page.wait_for_timeout(1000)
    assert not capture_canvas(view_page).any()


def test_dropped_video_is_scrubbed_rendered_cancelled_and_downloaded(page, studio, tmp_path):
    pattern = create_test_pattern()
    write_frames(tmp_path / "silent.mp4", [pattern] * 5 + [pattern[:, ::-1].copy()] * 5, range(0, 400, 40))
    run_ffmpeg("-i", tmp_path / "silent.mp4", "-f lavfi -i sine=d=0.4 -c:v copy", clip_path := tmp_path / "clip.mp4")
    page.get_by_label("Strength", exact=True).fill("0")
    drop_file(page, "canvas", clip_path, "my #1 clip.mp4")
    wait_until(lambda: compute_column_errors(page).max() < 30)
    page.get_by_role("slider", name="Position").press("End")
    wait_until(lambda: compute_column_errors(page).min() > 100)
    page.get_by_label("Mirror").check()  # a paused frame follows the settings
    wait_until(lambda: compute_column_errors(page).max() < 30)

    page.get_by_role("radio", name="udnie").check()
    page.get_by_label("Strength", exact=True).fill("0.8")
    expect(page.locator("code")).to_have_text("brushcam video 'my #1 clip.mp4' --style=udnie --alpha=0.8 --mirror")
    get_button(page, "Render").click()
    rendered_path = download_link(page, "Download")
    assert rendered_path.name == "my #1 clip-udnie.mp4"
    assert list_streams(rendered_path, "audio")
    assert invoke_cli("video", clip_path, "-o", "expected.mp4", "-sudnie", "--alpha=0.8", "--mirror").returncode == 0
    assert compute_rms(decode_frames(rendered_path), decode_frames("expected.mp4")) < 3

    get_button(page, "Play").click()
    get_button(page, "Record").click()
    page.get_by_role("button", name=re.compile(r"Stop \d:(?!00)\d\d")).click()
    expect(page.get_by_role("status")).to_contain_text("saved")
    assert list_streams(next(tmp_path.glob("brushcam-*.mp4")), "audio")

    long_path = create_clip(tmp_path / "long.mp4", seconds=600, video_source="color=s=32x32:r=10")
    page.locator("#open").set_input_files(long_path)
    expect(page.locator("#time")).to_have_text("0:00 / 10:00")
    wait_until(lambda: len(studio.list_uploads()) == 1)
    expected_paths = set(tmp_path.iterdir())
    get_button(page, "Render").click()
    expect(page.locator("#render-text")).to_contain_text("left")
    page.locator("#cancel-render").click()
    expect(page.locator("#render-text")).to_contain_text("cancelled")
    assert set(tmp_path.iterdir()) == expected_paths
    get_button(page, "Render").click()
    expect(page.locator("#render-text")).to_contain_text("left")
    studio.stop()
    assert set(tmp_path.iterdir()) == expected_paths


def test_image_source_with_masks_presets_and_remote_control(page, studio, portrait):
    def compute_region_errors():
        """Of the face and of the background, in a render."""
        get_button(page, "Render").click()
        expected_paths.append(Path(f"portrait-udnie{f'-{len(expected_paths) + 1}' if expected_paths else ''}.png"))
        expect(page.locator("#render-text")).to_have_text(f"Rendered {expected_paths[-1]}")
        image = np.asarray(Image.open(expected_paths[-1]))
        return [compute_rms(image[region], portrait[region]) for region in (np.s_[50:70, 102:122], np.s_[:40, 200:])]

    expected_paths = []
    Image.fromarray(portrait).save("portrait.png")
    studio.stop()
    studio.start("--source", "portrait.png", "-s", "udnie")
    expect(page.locator("code")).to_have_text("brushcam image portrait.png --style=udnie")
    expect(page.get_by_role("slider", name="Position")).to_be_hidden()
    page.get_by_role("radio", name="Background").check()
    face_error, background_error = compute_region_errors()
    assert face_error < 3 and background_error > 15
    page.get_by_label("Preset name").fill("Call")
    page.get_by_label("Preset name").press("Enter")
    expect(get_button(page, "call")).to_have_attribute("aria-pressed", "true")

    assert invoke_cli("control", "mask", "person").returncode == 0
    expect(page.get_by_role("radio", name="People")).to_be_checked()
    expect(get_button(page, "call")).to_have_attribute("aria-pressed", "false")
    face_error, background_error = compute_region_errors()
    assert face_error > 15 and background_error < 3
    page.get_by_label("Separate strength on people").check()
    page.get_by_label("On people", exact=True).fill("0.2")
    page.get_by_label("Second style").select_option("the-kiss")
    expect(page.get_by_label("Use it on the background")).to_be_checked()
    expect(page.locator("code")).to_contain_text("--style=udnie --style=the-kiss --person-alpha=0.2 --mask=person")

    get_button(page, "call").click()
    expect(page.locator("code")).to_have_text("brushcam image portrait.png --style=udnie --mask=background")
    get_button(page, "Delete the preset call").click()
    expect(get_button(page, "call")).to_have_count(0)


def test_sound_controls_reach_the_command_and_report_a_silent_source(page, studio):
    expect(page.get_by_label("In silence")).to_be_hidden()
    page.get_by_label("Follows the loudness").select_option("texture")
    page.get_by_label("Band").select_option("bass")
    page.get_by_label("In silence").fill("0.1")
    expect(page.locator("code")).to_contain_text("--react=texture --react-band=bass --react-floor=0.1")
    expect(page.get_by_text("the demo has no sound")).to_be_visible()
    assert invoke_cli("control", "react", "none").returncode == 0
    expect(page.get_by_label("In silence")).to_be_hidden()


def test_tuned_file_can_be_added_and_blended(page):
    page.locator("#add").set_input_files(Path(__file__).parents[1] / "files/version-1.brush")
    expect(page.locator("code")).to_contain_text("--style=version-1")
    page.get_by_label("Second style").select_option("udnie")
    expect(page.locator("code")).to_contain_text("--style=version-1 --style=udnie")
    for _ in range(3):  # more than the frames in flight
        wait_for_new_frame(page)
    expect(page.get_by_role("status")).to_have_text("", use_inner_text=True)


def test_settings_and_urls_survive_a_restart_and_pages_reconnect(page, studio):
    radios = page.locator("#styles").get_by_role("radio")
    radios.nth(1).check()
    radios.nth(1).press("ArrowRight")
    style = radios.nth(2).get_attribute("value")
    page.get_by_label("Second style").select_option("udnie")
    page.get_by_label("Blend weight").fill("0.25")
    page.get_by_label("Stroke size").fill("5")
    page.get_by_label("Preserve colors").fill("1")
    page.get_by_label("Mirror").check()
    options = "--weights=0.75,0.25 --preserve-color --size=144 --mirror"
    command = f"brushcam video IN.mp4 --style={style} --style=udnie {options}"
    expect(page.locator("code")).to_have_text(command)
    urls = (studio.control_url, studio.view_url)
    view_page = page.context.new_page()
    view_page.goto(studio.view_url)
    obs_path = download_link(page, "Local file for OBS")
    page.get_by_label("Blend weight").focus()
    studio.stop()
    expect(page.get_by_role("status")).to_contain_text("has stopped")
    page.keyboard.press("End")
    expect(page.get_by_label("Blend weight")).to_have_value("0.25")
    expect(page.locator("form#studio :is(input, select, button):enabled")).to_have_count(0)
    obs_page = page.context.new_page()
    with obs_page.expect_event("requestfailed"):
        obs_page.goto(obs_path.absolute().as_uri())
    studio.start()
    assert (studio.control_url, studio.view_url) == urls
    expect(page.get_by_role("status")).to_have_text("", use_inner_text=True)
    page.reload()
    expect(page.locator("code")).to_have_text(command)
    page.close()
    expect(obs_page).to_have_url(studio.view_url)
    obs_page.close()
    wait_for_new_frame(view_page)
    write_frames(Path("IN.mp4"), [create_test_pattern()] * 2, [0, 40])
    assert invoke_cli(*shlex.split(command)[1:]).returncode == 0


def test_uploaded_image_becomes_a_named_style_and_its_file_name_is_escaped(page, style_path, scene):
    name = '../<img src=x onerror="alert(1)"> Été.PNG'
    style = "img-src-x-onerror-alert-1-été"
    page.locator("#add").set_input_files({"name": name, "mimeType": "image/png", "buffer": b"invalid"})
    expect(page.get_by_role("status")).to_contain_text('<img src=x onerror="alert(1)"> Été.PNG is not an image')
    page.locator("#add").set_input_files({"name": name, "mimeType": "image/png", "buffer": style_path.read_bytes()})
    expect(page.get_by_role("radio", name=style)).to_be_checked()
    assert np.array_equal(Stylizer(style)(scene), Stylizer(style_path)(scene))
    assert json.loads(invoke_cli("styles", "--json").stdout)[-1]["name"] == style

    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_label("Preset name").fill("a/b")
    get_button(page, "Save").click()
    page.locator("code").scroll_into_view_if_needed()
    expect(page.get_by_text("a preset's name must be")).to_be_in_viewport(ratio=1)
    expect(page.locator("canvas")).to_be_in_viewport(ratio=0.99)
    heights = page.locator(":is(button, select):visible").evaluate_all("all => all.map(item => item.offsetHeight)")
    assert min(heights) >= 44


def test_requests_need_a_valid_token_host_and_origin(studio, style_path):
    control_url = studio.control_url
    view_url = studio.view_url
    image_bytes = style_path.read_bytes()
    assert studio.send_request(control_url)[0] == studio.send_request(view_url)[0] == 200
    responses = [
        studio.send_request("/"),
        studio.send_request(f"/{'0' * 32}/socket"),
        studio.send_request(control_url, Host="example.com"),
        studio.send_request(control_url + "socket", Origin="http://127.0.0.1:1"),
        studio.send_request(view_url + "thumbnail?style=udnie"),
        studio.send_request(view_url + "styles", image_bytes),
        studio.send_request(view_url + "source?name=a.png", image_bytes),
        studio.send_request(view_url + "outputs/painting.png"),
        studio.send_request(view_url + "api/status"),
    ]
    assert [status for status, _ in responses] == [403] * 9
    assert studio.send_request(control_url + "outputs/painting.png")[0] == 404  # in the output directory
    assert studio.send_request(control_url + "thumbnail?style=" + quote(str(style_path)))[0] == 404
    assert studio.send_request(control_url + "..%2Fserver.py")[0] == 404
    response = studio.send_request(control_url + "styles", bytes(51 * 2**20))
    assert response == (413, "that file is over the limit of 50 MB")
    names = [studio.send_request(control_url + "styles?name=Udnie.png", image_bytes)[1] for _ in range(2)]
    assert names == ["udnie-2", "udnie-2"]
    assert stat.S_IMODE((get_data_directory() / "studio-token").stat().st_mode) == 0o600
    assert_rejected(invoke_cli("studio", "--port", studio.port), "in use")
    studio.stop()
    studio.start("--new-token")
    assert [studio.send_request(url)[0] for url in (control_url, view_url, studio.control_url)] == [403, 403, 200]


def test_slow_viewer_gets_only_new_frames_and_cannot_change_settings(studio):
    async def receive_state():
        async with aiohttp.ClientSession() as session, session.ws_connect(studio.view_url + "socket") as view_socket:
            await view_socket.send_json({"command": "change", "values": {"alpha": 0}})
            first_frames = [await view_socket.receive_bytes(timeout=60) for _ in range(2)]
            with pytest.raises(TimeoutError):
                await view_socket.receive(timeout=1)
            await view_socket.send_json({"shown": True})
            assert "latency" in await view_socket.receive_json()
            assert await view_socket.receive_bytes(timeout=60) not in first_frames
            async with session.ws_connect(studio.control_url + "socket") as control_socket:
                assert "view" in await control_socket.receive_json()
                return (await control_socket.receive_json())["state"]

    with ThreadPoolExecutor() as executor:  # Playwright runs an event loop on this thread
        assert executor.submit(asyncio.run, receive_state()).result()["settings"]["alpha"] == 1


class TestPage:
    """These need no real model, so the server runs in this process."""

    @pytest.fixture
    def studio(self, fake_model, monkeypatch, tmp_path_factory):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        controller, tokens, token = StudioController({}, (160, 90), 8), AccessTokens("0" * 32), CancellationToken()
        with open_listener(0) as listener, run_server(controller, tokens, listener), ThreadPoolExecutor() as executor:
            executor.submit(controller.run_streams, token)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/{tokens.control}/"
            yield SimpleNamespace(control_url=url, controller=controller)
            token.cancel()

    def test_user_styles_are_deduplicated_renamed_removed_and_replaced_when_they_fail(self, page, style_path, tmp_path):
        status = page.get_by_role("status")
        directory = get_data_directory() / "styles"
        drop_file(page, "#styles", style_path)
        expect(page.get_by_role("radio", name="painting")).to_be_checked()
        drop_file(page, "#styles", style_path, "copy.png")
        expect(status).to_contain_text("copy.png is already the style painting")
        drop_file(page, "#styles", create_clip(tmp_path / "clip.mp4"))
        expect(status).to_contain_text("clip.mp4 is a video")
        with zipfile.ZipFile(tmp_path / "notes.docx", "w") as archive:
            archive.writestr("word/document.xml", "<document/>")
        drop_file(page, "#styles", tmp_path / "notes.docx")
        expect(status).to_contain_text("notes.docx is not an image or a .brush file")
        drop_file(page, "canvas", tmp_path / "notes.docx")
        expect(status).to_contain_text("notes.docx is not a video or an image")

        get_button(page, "Rename or remove painting").click()
        page.get_by_label("Name of the style").fill("udnie")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("already")
        page.get_by_label("Name of the style").fill("My Style")
        page.keyboard.press("Enter")
        expect(page.get_by_role("radio", name="my-style")).to_be_checked()
        assert [path.name for path in directory.iterdir()] == ["my-style.png"]

        (directory / "damaged.png").write_bytes(b"invalid")
        page.get_by_role("radio", name="damaged").click()
        expect(status).to_contain_text("damaged.png is not an image")
        expect(page.get_by_role("radio", name="my-style")).to_be_checked()
        get_button(page, "Rename or remove damaged").click()
        get_button(page, "Remove").click()
        expect(page.get_by_role("radio", name="damaged")).to_have_count(0)

        page.get_by_role("radio", name="udnie").check()
        page.get_by_label("Second style").select_option("my-style")
        expect(page.locator("code")).to_contain_text("--style=udnie --style=my-style")
        (directory / "my-style.png").unlink()
        expect(status).to_contain_text("my-style no longer exists")
        expect(page.get_by_label("Second style")).to_have_value("")
        get_button(page, "OK").click()
        expect(status).to_have_text("", use_inner_text=True)
        assert not any(directory.iterdir())

    def test_every_style_can_be_reached_and_the_selected_one_is_visible(self, page, style_path):
        directory = get_data_directory() / "styles"
        directory.mkdir(parents=True)
        for index in range(12):  # so that the grid overflows with any catalog
            shutil.copy(style_path, directory / f"user-{index:02}.png")
        page.reload()
        last_card = page.locator(".card", has=page.get_by_role("radio", name="user-11"))
        expect(last_card).to_be_attached()
        expect(last_card).not_to_be_in_viewport()
        page.locator("#style-grid").hover()
        page.mouse.wheel(0, 2000)
        expect(last_card).to_be_in_viewport(ratio=0.99)
        last_card.click()
        expect(page.locator("code")).to_contain_text("--style=user-11")
        page.reload()
        expect(last_card.get_by_role("radio")).to_be_checked()
        expect(last_card).to_be_in_viewport(ratio=0.99)

    def test_denied_camera_permission_is_reported(self, page):
        page.context.grant_permissions([])
        page.get_by_label("Source").select_option("browser")
        expect(page.get_by_role("status")).to_contain_text("permission was denied")
        expect(get_button(page, "Snapshot")).to_be_disabled()
        expect(get_button(page, "Record")).to_be_disabled()

    def test_download_blocks_nothing_and_supplied_model_is_cached(self, page, monkeypatch, segmenter_path, style_path):
        def fail_download(*arguments, **options):
            may_fail.wait(60)
            raise OSError("Network is unreachable")

        may_fail = threading.Event()
        monkeypatch.setattr(model_file, "urlopen", fail_download)
        status = page.get_by_role("status")
        page.get_by_role("radio", name="Background").click()
        expect(status).to_contain_text("Downloading", use_inner_text=True)
        page.get_by_role("radio", name="udnie").check()
        expect(page.locator("code")).to_have_text("brushcam video IN.mp4 --style=udnie")
        may_fail.set()
        expect(status).to_contain_text("could not be downloaded (Network is unreachable)")
        expect(status.get_by_role("link")).to_have_attribute("href", model_file.MODEL_URL)
        page.locator("#segmenter-text").click(click_count=3)
        assert "could not be downloaded" in page.evaluate("getSelection().toString()")
        page.get_by_label("Choose the model").set_input_files(style_path)
        expect(status).to_contain_text("painting.png is damaged, or is not")
        page.get_by_label("Choose the model").set_input_files(segmenter_path)
        expect(page.locator("code")).to_have_text("brushcam video IN.mp4 --style=udnie --mask=background")
        expect(status).to_have_text("", use_inner_text=True)
        assert model_file.get_cache_path().read_bytes() == segmenter_path.read_bytes()

    def test_double_click_acts_once_and_every_error_stays_visible(self, page, studio, tmp_path, monkeypatch):
        def fail_write(*arguments):
            raise BrushcamError("the disk is full")

        status = page.get_by_role("status")
        studio.controller.live.on_save_error("an earlier notice")
        with monkeypatch.context() as patch:
            patch.setattr("brushcam.live.recorder.VideoWriter.write", fail_write)
            get_button(page, "Record").dblclick(delay=100)
            expect(status.get_by_role("button", name="OK")).to_have_count(2)
        expect(status).to_contain_text("an earlier notice")
        expect(status).to_contain_text("the disk is full")
        for count in (1, 0):
            get_button(page, "OK").first.click()
            expect(get_button(page, "OK")).to_have_count(count)

        path = create_clip(tmp_path / "cut.mp4", "-movflags faststart", seconds=4)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
        page.set_viewport_size({"width": 1400, "height": 760})
        page.locator("#open").set_input_files(path)
        get_button(page, "Render").dblclick(delay=100)
        expect(page.locator("#render-text")).to_contain_text("The render failed: cut.mp4")
        page.locator("#open").set_input_files(create_clip(tmp_path / "next.mp4", seconds=2))
        expect(page.locator("#time")).to_have_text("0:00 / 0:02")

        for width, height in [(844, 390), (568, 320), (320, 568)]:
            page.set_viewport_size({"width": width, "height": height})
            assert page.locator("canvas").bounding_box()["height"] > 0.3 * height
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            for control in page.locator("#toolbar :is(button, a):visible").all():
                control.scroll_into_view_if_needed()
                expect(control).to_be_in_viewport(ratio=0.99)
                assert control.evaluate("element => element.scrollWidth <= element.clientWidth")

        page.get_by_label("Source").select_option("demo")
        expect(get_button(page, "Render")).to_be_hidden()
        get_button(page, "Dismiss").click()
        expect(page.locator("#render-text")).to_be_hidden()

    def test_rename_keeps_the_focus_and_combining_marks_and_removal_warns_of_presets(self, page, style_path):
        drop_file(page, "#styles", style_path)
        get_button(page, "Rename or remove painting").click()
        page.get_by_label("Name of the style").fill("हिन्दी चित्र")
        page.keyboard.press("Enter")
        expect(get_button(page, "Rename or remove हिन्दी-चित्र")).to_be_focused()
        page.get_by_label("Preset name").fill("शाम")
        page.keyboard.press("Enter")
        expect(get_button(page, "शाम")).to_be_visible()
        get_button(page, "Rename or remove हिन्दी-चित्र").click()
        with page.expect_event("dialog") as event:
            get_button(page, "Remove").click()
        assert "stop loading if it is removed: शाम" in event.value.message
        expect(page.locator("#styles :checked")).to_be_focused()
        get_button(page, "Delete the preset शाम").click()
        expect(page.get_by_label("Preset name")).to_be_focused()
