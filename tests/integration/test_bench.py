import json
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_runner import invoke_cli
from helpers import assert_rejected, create_clip
from matplotlib.colors import to_rgb
from PIL import Image

from brushcam.benchmarks.inputs import read_center_square


@pytest.fixture(autouse=True)
def _isolate_process(monkeypatch):
    """`bench` imports peers from the working directory, and changes the allocator's settings permanently."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr("brushcam.benchmarks.timings.keep_freed_memory", lambda: None)
    yield
    sys.modules.pop("peer", None)


def write_peer(expression):
    Path("peer.py").write_text(f"def create(style_path):\n    return lambda frame: {expression}\n")


def parse_tables(markdown):
    tables = []
    for section in markdown.split("###")[1:]:
        lines = [line.strip(" |") for line in section.splitlines() if "|" in line]
        header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
        tables.append([dict(zip(header, row, strict=True)) for row in rows])
    return tables


def test_every_table_is_printed_and_the_frame_rates_are_plotted():
    result = invoke_cli(
        "bench", "--frame", "96x64", "--seconds", 0, "--also", "--precision fp32", "--plot", "rates.png"
    )
    assert result.returncode == 0, result.stderr
    speed, (stages,), (commands,), features, (published, measured) = parse_tables(result.stdout)
    assert [row["stylizer"] for row in speed] == ["brushcam", "brushcam --precision fp32", "brushcam's network alone"]
    for row in speed:
        assert float(row["times_slower"]) == pytest.approx(float(speed[0]["fps"]) / float(row["fps"]), abs=0.006)
    assert list(stages) == ["frame", "motion_ms", "layer_ms", "network_ms", "blend_ms", "compose_ms", "other_ms"]
    assert float(stages["network_ms"]) > 0
    assert float(commands["peak_mb"]) > 20
    assert [row["unit"] for row in features] == ["times one style's time"] * 6 + ["s"] + ["s", "peak MB"] * 3
    assert all(float(row["figure"]) > 0 for row in features)
    assert (published["machine"], published["512_cached"]) == ("Pascal Titan X", "0.065")
    assert measured["machine"] in result.stderr

    chart = np.array(Image.open("rates.png").convert("RGB"))
    colors = (np.round(255 * np.array(to_rgb(f"C{index}"))) for index in range(3))
    bar_lengths = [(chart == color).all(2).sum(1).max() for color in colors]
    lengths_by_rate = [
        length for _, length in sorted(zip((float(row["fps"]) for row in speed), bar_lengths, strict=True))
    ]
    assert lengths_by_rate == sorted(bar_lengths)
    assert min(bar_lengths) > 0


def test_baseline_table_has_both_figures_and_their_ratio():
    result = invoke_cli("bench", "--baseline", sys.executable, "--frame", "64x48", "--seconds", 0.1, "--json")
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["baseline"]
    works = [row["work"].split()[0].strip(",") for row in rows]
    assert works == ["Stylizer", "Stylizer", *["video"] * 6, *["live"] * 3]
    assert [row["work"] for row in rows[3:8:2]] == ["video, 64x48", "video, 96x72", "video, 192x144"]
    for row in rows[:8]:
        assert row["ratio"] == pytest.approx(row["brushcam"] / row["baseline"], rel=0.1, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--baseline", "missing"], "cannot run the baseline"),
        (["--baseline", sys.executable, "--alpha", 0.5], "compares the defaults"),
        (["--fixed-footage", "clip.mp4"], "needs --baseline"),
    ],
)
def test_invalid_baseline_options_are_rejected(arguments, message):
    assert_rejected(invoke_cli("bench", *arguments), message)


def test_peer_and_paper_network_are_timed():
    write_peer("255 - frame")
    options = "--table speed --frame 96x64 --seconds 0 --paper --peer peer:create --json"
    result = invoke_cli("bench", *options.split())
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["speed"]
    assert [row["stylizer"].split()[0] for row in rows] == ["brushcam", "peer:create", "brushcam's", "the"]
    assert all(row["frames"] == 3 and row["fps"] > 0 for row in rows)


@pytest.mark.parametrize(
    ("expression", "message"),
    [("frame / 255", "uint8"), ("frame[::2]", "shape"), ("None", "array"), ("1 / 0", "by zero")],
)
def test_peer_that_breaks_the_protocol_is_named_and_gets_no_result(expression, message):
    write_peer(expression)
    result = invoke_cli("bench", *"--table speed --frame 96x64 --seconds 0 --peer peer:create".split())
    _, error_line = result.stderr.splitlines()  # after the line that names the machine
    assert result.returncode and not result.stdout
    assert "peer:create" in error_line and message in error_line


def test_identity_peer_gets_the_reference_scores(style_path, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(read_center_square, "__defaults__", (192,))
    monkeypatch.setattr("brushcam.benchmarks.flicker.EVALUATION_SIDE", 192)
    write_peer("frame")
    for directory in ("content", "styles"):
        Path(directory).mkdir()
    Image.fromarray(scene).save("content/a.png")
    style_path.rename("styles/a.png")
    inputs = "--photos", "content", "--paintings", "styles", "--clip", create_clip(tmp_path / "in.mp4")
    result = invoke_cli("bench", *inputs, "--peer", "peer:create", "--json")
    assert result.returncode == 0, result.stderr
    assert "facebook/dinov2-small" in result.stderr and "timm/resnet18" in result.stderr
    stylized, identity = json.loads(result.stdout)["scores"]
    expected = {"style_gap": 1, "structure": 1, "dino_gap": 1, "dino_content": 1, "late_gap": 0, "pan": 0}
    assert {key: identity[key] for key in expected} == expected
    assert identity["still"] == pytest.approx(2 * 2**0.5, abs=0.1)
    assert stylized["still"] < 1
    assert stylized["structure"] < 0.95 and stylized["dino_content"] < 0.95
