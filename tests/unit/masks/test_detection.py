from types import SimpleNamespace

import numpy as np

from brushcam.masks.detection import detect_people

PERSON, TREE = np.s_[100:, 20:120], np.s_[:80, 180:240]
IMAGE = np.zeros((256, 256, 3), np.uint8)


def draw_probabilities(*areas, probability=1):
    probabilities = np.zeros((256, 256), np.float32)
    for area in areas:
        probabilities[area] = probability
    return probabilities


def create_segmenter(*results):
    """Returns `results` in turn, and raises if it is called once more."""
    remaining = list(results)
    return SimpleNamespace(segment_image=lambda image: remaining.pop(0))


def test_new_component_must_also_be_in_the_mirror_image():
    expected = draw_probabilities(PERSON)
    segmenter = create_segmenter(draw_probabilities(PERSON, TREE), expected[:, ::-1].copy())
    assert np.array_equal(detect_people(segmenter, IMAGE, None), expected)


def test_tracked_person_takes_one_run():
    expected = draw_probabilities(PERSON)
    assert np.array_equal(detect_people(create_segmenter(expected), IMAGE, expected), expected)


def test_tracked_component_is_checked_again_if_it_is_mostly_uncertain():
    probabilities = np.maximum(draw_probabilities(PERSON, probability=0.6), draw_probabilities(np.s_[200:, 20:60]))
    assert not detect_people(create_segmenter(probabilities, draw_probabilities()), IMAGE, probabilities).any()


def test_small_and_faint_components_are_removed():
    probabilities = draw_probabilities(np.s_[:8, :8]) + draw_probabilities(PERSON, probability=0.6)
    assert not detect_people(create_segmenter(probabilities), IMAGE, None).any()
