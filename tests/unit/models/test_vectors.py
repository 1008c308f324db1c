import numpy as np
import pytest
from helpers import compute_rms

from brushcam import BrushcamError
from brushcam.models.vectors import (
    IDENTITY_NAME,
    StoredVectors,
    decode_style_image,
    encode_style_image,
    select_style_images,
    serialize_styles,
)


def test_styles_round_trip_under_any_name(scene):
    vectors = {name: np.full(5, index + 0.5, np.float32) for index, name in enumerate(["file", "a.b", "Rêverie [2]"])}
    parts = serialize_styles(np.ones(5), vectors, {"a.b": encode_style_image(scene[:, :192])})
    stored, images = StoredVectors(parts, "test"), select_style_images(parts)
    assert stored.keys() == vectors.keys() and IDENTITY_NAME not in stored
    assert all(np.array_equal(stored[name], vector) for name, vector in vectors.items())
    assert stored.read_vector(IDENTITY_NAME).tolist() == [1] * 5
    assert list(images) == ["a.b"] and compute_rms(decode_style_image(images["a.b"], "test"), scene[:, :192]) < 5


@pytest.mark.parametrize("name", ["vectors/none.npy", "vectors.npz", "vectors/other.npy"])
@pytest.mark.parametrize("length", [0, 3, 150])
def test_truncated_or_missing_vector_is_rejected(name, length):
    (content,) = serialize_styles(np.ones(50), {}, {}).values()
    with pytest.raises(BrushcamError, match=r"test is damaged(?!.*pickle)"):
        StoredVectors({name: content[:length]}, "test").read_vector(IDENTITY_NAME)


def test_damaged_or_oversized_style_image_is_rejected(scene):
    oversized = encode_style_image(np.zeros((2049, 2049, 3), np.uint8))
    for content in (b"", encode_style_image(scene[:, :192])[:2000], encode_style_image(scene), oversized):
        with pytest.raises(BrushcamError, match="style image in test is damaged"):
            decode_style_image(content, "test")
