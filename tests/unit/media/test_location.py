"""Recognizing geographic coordinates in text."""

import pytest

from brushcam.media.metadata.location import contains_coordinates

TELEMETRY = "F/2.8, SS 320, ISO 100, GPS (8.5417, 47.3769, 19)"


@pytest.mark.parametrize(
    "text",
    [
        TELEMETRY,
        "[latitude: -47.376900] [longtitude : 8.541700]",
        "HOME(W: 122.123456, N: 47.123456, 20m)",
        "$GPRMC,123519,A,4807.038,N,01131.000,E",
        "52 km/h N47.376 E8.541",
        "47.376\u00b0 N, 8.541\u00b0 E",
        "47\u00b022'37\"N 8\u00b032'30\"E",
        "-47.3769, -8.5417",
    ],
)
def test_coordinates_are_recognized(text):
    assert contains_coordinates(text.encode())


@pytest.mark.parametrize(
    "text",
    [
        "Go home, the GPS says 5 km",
        "It costs 3.50, 4.25 with tax, and it is 30\u00b0 outside",
        r"{\pos(120.1234,45.6789)}A sign",
        r"{\an7\p1}m 12.3456 45.6789 l 1.2345 6.7891{\p0}",
    ],
)
def test_ordinary_cues_are_not_coordinates(text):
    assert not contains_coordinates(text)
