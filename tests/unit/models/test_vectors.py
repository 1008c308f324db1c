import numpy as np
import pytest

from brushcam import BrushcamError
from brushcam.models.vectors import IDENTITY_NAME, StoredVectors, serialize_vectors


def test_vectors_round_trip_under_any_name():
    vectors = {name: np.full(5, index + 0.5, np.float32) for index, name in enumerate(["file", "a.b", "Rêverie 2"])}
    stored = StoredVectors(serialize_vectors(np.ones(5), vectors), "test")
    assert list(stored) == list(vectors) and IDENTITY_NAME not in stored
    assert all(np.array_equal(stored[name], vector) for name, vector in vectors.items())
    assert stored.read_vector(IDENTITY_NAME).tolist() == [1] * 5


@pytest.mark.parametrize("length", [0, 3, 100])
def test_truncated_archive_is_rejected(length):
    with pytest.raises(BrushcamError, match="test is damaged"):
        StoredVectors(serialize_vectors(np.ones(50), {})[:length], "test")


def test_other_data_is_not_reported_as_a_pickle():
    with pytest.raises(BrushcamError, match=r"damaged: File is not a zip file$"):
        StoredVectors(b"x", "test")
