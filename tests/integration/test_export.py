import copy
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from cli_runner import invoke_cli
from helpers import assert_rejected, compute_rms
from safetensors.torch import save_file

from brushcam import BrushcamError, StyleTransfer, Stylizer
from brushcam.backends.onnx_sessions import open_session
from brushcam.export import single_style
from brushcam.export.exporter import export_tuned_style
from brushcam.export.graphs import trace_module
from brushcam.export.verification import MIN_PSNR, hash_weights, verify_graphs
from brushcam.imaging.noise import NoiseTransform
from brushcam.models.directory import WEIGHTS_FILE, read_manifest, resolve_model_directory
from brushcam.models.protocol import StepInputs
from brushcam.networks.loading import load_weights, serialize_weights
from brushcam.training.data.tensors import convert_to_batch, convert_to_images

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
    manifest, module = read_manifest("fast"), load_weights("fast")
    module.network.texture.gate_bias.data += 0.1
    Path(WEIGHTS_FILE).write_bytes(serialize_weights(module))
    assert manifest.weights_sha256 != hash_weights(Path())
    with pytest.raises(BrushcamError, match="differs from torch"):
        verify_graphs(manifest, module)


@pytest.mark.parametrize("match_color", [False, True])
def test_constant_style_session_gives_identical_output(scene, match_color):
    model = Stylizer(precision="int8").model
    style = model.prepare_style(model.manifest.builtin_vectors["udnie"][None])
    inputs = StepInputs(scene, style, NoiseTransform(), match_color=match_color, layer=scene[::-1].copy())
    expected, *_ = (model.run_step(inputs) for _ in range(4))
    session = style.specialization.pending_session.result()
    assert bool(session.get_inputs()[1].shape[1]) == match_color
    assert all(map(np.array_equal, vars(model.run_step(inputs)).values(), vars(expected).values(), strict=True))


def test_failed_specialization_leaves_the_general_session(scene, monkeypatch):
    model = Stylizer(precision="int8").model
    monkeypatch.setattr(model, "open_graph", lambda *_: np.empty(2**60, np.uint8))
    inputs = StepInputs(scene, model.prepare_style(model.manifest.builtin_vectors["udnie"][None]), NoiseTransform())
    expected, *_ = (model.run_step(inputs).image for _ in range(4))
    assert isinstance(inputs.style.specialization.pending_session.exception(), MemoryError)
    assert np.array_equal(model.run_step(inputs).image, expected)


def test_partial_updates_of_one_frame_open_no_constant_style_session(scene):
    model = Stylizer(precision="int8").model
    style = model.prepare_style(model.manifest.builtin_vectors["udnie"][None])
    statistics = model.run_step(StepInputs(scene, style, NoiseTransform())).statistics
    for _ in range(6):
        model.run_step(StepInputs(scene, style, NoiseTransform(), statistics=statistics, update_rate=0))
    assert style.specialization.pending_session is None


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


def run_torch_module(image, style, alpha=1.0):
    return convert_to_images(StyleTransfer()(convert_to_batch(image, torch.device("cpu")), style, alpha))[0]


def test_single_style_matches_the_torch_module_in_each_precision_at_any_size(style_path, scene, monkeypatch):
    traced_models = []

    def trace_once(*arguments):  # the traced part does not depend on the precision
        if not traced_models:
            traced_models.append(trace_module(*arguments))
        return copy.deepcopy(traced_models[0])

    monkeypatch.setattr(single_style, "trace_module", trace_once)
    expected = run_torch_module(scene, [style_path, "roman-mosaic"], 0.8)
    for precision in ("fp32", "fp16", "int8"):
        arguments = "-s", style_path, "-s", "roman-mosaic", "--alpha", 0.8, "--precision", precision, "--overwrite"
        result = invoke_cli("export", *arguments)
        assert result.returncode == 0, result.stderr
        session = open_session(Path(f"{style_path.stem}+roman-mosaic.onnx"))
        assert session.get_modelmeta().custom_metadata_map["precision"] == precision
        assert compute_rms(session.run(None, {"picture": scene})[0], expected) < 5  # the step samples its statistics
        for shape in ((1, 1, 3), (33, 2100, 3)):
            assert session.run(None, {"picture": np.zeros(shape, np.uint8)})[0].shape == shape


def test_single_style_with_a_small_inference_size_has_large_and_sharp_strokes(scene):
    manifest = read_manifest("fast")
    style = manifest.builtin_vectors["mondrian-tableau"], manifest.style_images["mondrian-tableau"]
    export_tuned_style(manifest, *style, None, Path("tuned.brush"))
    result = invoke_cli("export", "-s", "tuned.brush", "--frame", "640x384", "--size", 192, "-o", "fixed.onnx")
    assert result.returncode == 0, result.stderr
    onnx.checker.check_model("fixed.onnx", full_check=True)
    session, image = open_session(Path("fixed.onnx")), scene.repeat(2, 0).repeat(2, 1)
    assert session.get_inputs()[0].shape == [384, 640, 3]
    (actual,) = session.run(None, {"picture": image})
    reduced = cv2.resize(image, (320, 192), interpolation=cv2.INTER_AREA)
    enlarged = cv2.resize(run_torch_module(reduced, "mondrian-tableau"), (640, 384), interpolation=cv2.INTER_CUBIC)
    sharpness, enlarged_sharpness = (cv2.Laplacian(output[:64], cv2.CV_32F).std() for output in (actual, enlarged))
    assert compute_rms(actual.mean((0, 1)), enlarged.mean((0, 1))) < 4 and sharpness > 1.2 * enlarged_sharpness


def test_single_style_that_is_mostly_the_source_is_rejected():
    assert_rejected(invoke_cli("export", "-s", "udnie", "-s", "none", "--weights", "1,9"), "raise --strength")
