import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from cli_runner import invoke_cli
from helpers import compute_rms
from safetensors.torch import save_file

from brushcam import BrushcamError, Stylizer
from brushcam.backends.onnx_sessions import open_session
from brushcam.export.verification import MIN_PSNR, hash_weights, verify_graphs
from brushcam.imaging.noise import NoiseTransform
from brushcam.models.directory import WEIGHTS_FILE, read_manifest, resolve_model_directory
from brushcam.models.protocol import StepInputs
from brushcam.networks.loading import load_weights, serialize_weights

BUNDLED = resolve_model_directory("fast")


def test_bundled_graphs_and_manifest_agree_with_bundled_weights():
    manifest, expected = read_manifest("fast"), load_weights("fast").create_manifest(BUNDLED)
    assert manifest.weights_sha256 == hash_weights(BUNDLED)
    psnr_by_precision = verify_graphs(manifest, load_weights("fast"))
    assert psnr_by_precision.keys() == MIN_PSNR.keys()
    assert all(psnr_by_precision[precision] >= minimum for precision, minimum in MIN_PSNR.items())
    assert (manifest.model_id, manifest.spec) == (expected.model_id, expected.spec)
    assert np.allclose(manifest.identity_vector, expected.identity_vector, rtol=1e-3, atol=1e-5)


def test_verification_detects_graphs_from_other_weights():
    directory = Path(shutil.copytree(BUNDLED, "copy"))
    module = load_weights(directory)
    module.network.encoder.stem.bias.data += 1
    (directory / WEIGHTS_FILE).write_bytes(serialize_weights(module))
    manifest = read_manifest(directory)
    assert manifest.weights_sha256 != hash_weights(directory)
    with pytest.raises(BrushcamError, match="differs from torch"):
        verify_graphs(manifest, module)


def test_constant_style_session_gives_identical_output(scene):
    model = Stylizer(precision="int8").model
    style = model.prepare_style(model.manifest.builtin_vectors["udnie"][None])
    first, *others = (model.run_step(StepInputs(scene, style, NoiseTransform())).get_image() for _ in range(5))
    assert style.specialization.session is not None
    assert all(np.array_equal(first, other) for other in others)


def test_partial_updates_of_one_frame_open_no_constant_style_session(scene):
    model = Stylizer(precision="int8").model
    style = model.prepare_style(model.manifest.builtin_vectors["udnie"][None])
    statistics = model.run_step(StepInputs(scene, style, NoiseTransform())).statistics
    for _ in range(6):
        model.run_step(StepInputs(scene, style, NoiseTransform(), statistics=statistics, update_rate=0))
    assert style.specialization.session is None


def test_graphs_name_no_source_files():
    contents = [path.read_bytes() for path in BUNDLED.glob("*.onnx")]
    assert contents and not any(b'.py"' in content or b"site-packages" in content for content in contents)


def test_damaged_and_newer_models_are_named():
    directory = Path(shutil.copytree(BUNDLED, "copy"))
    (directory / "step-int8.onnx").write_bytes(b"junk")
    with pytest.raises(BrushcamError, match="cannot load"):
        Stylizer(model=directory, device="cpu")
    save_file({"x": torch.zeros(1)}, directory / WEIGHTS_FILE, {"version": "99"})
    with pytest.raises(BrushcamError, match="newer"):
        Stylizer(model=directory, backend="torch")
    (directory / "vectors/none.npy").unlink()
    with pytest.raises(BrushcamError, match=r"no vectors/none\.npy"):
        Stylizer(model=directory)
    (directory / "model.json").write_text(json.dumps({"version": 99}))
    with pytest.raises(BrushcamError, match="newer"):
        Stylizer(model=directory)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_single_style_matches_stylizer_at_any_size(style_path, scene, precision):
    result = invoke_cli("export", "-s", style_path, "-s", "udnie", "--alpha", 0.8, "--precision", precision)
    assert result.returncode == 0, result.stderr
    session = open_session(Path(f"{style_path.stem}+udnie.onnx"))
    assert session.get_modelmeta().custom_metadata_map["precision"] == precision
    expected = Stylizer([style_path, "udnie"], alpha=0.8, precision=precision)(scene)
    assert compute_rms(session.run(None, {"picture": scene})[0], expected) < 2
    for shape in ((1, 1, 3), (33, 2100, 3)):
        assert session.run(None, {"picture": np.zeros(shape, np.uint8)})[0].shape == shape


def test_single_style_can_have_a_fixed_size(scene):
    assert invoke_cli("export", "-s", "udnie", "--frame", "304x176", "-o", "fixed.onnx").returncode == 0
    onnx.checker.check_model("fixed.onnx", full_check=True)
    session, image = open_session(Path("fixed.onnx")), scene[:176, :304]
    assert session.get_inputs()[0].shape == [176, 304, 3]
    assert compute_rms(session.run(None, {"picture": image})[0], Stylizer("udnie", precision="fp32")(image)) < 1
