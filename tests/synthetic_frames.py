"""Letterboxed and underexposed frames."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from brushcam.imaging.scene import draw_scene

SCENE = draw_scene(1.0, (160, 96))
LETTERBOX = np.pad(draw_scene(1.0, (256, 112)), ((40, 40), (0, 0), (0, 0)))
PILLARBOX = np.pad(draw_scene(1.0, (128, 144)), ((0, 0), (64, 64), (0, 0)))


def add_inset(frame, box, brightness=1.0):
    frame = frame.copy()
    frame[box.slices] = cv2.resize(draw_scene(3.0, (96, 64)), frame[box.slices].shape[1::-1]) * brightness
    return frame


def add_caption(frame, text, color="white", position=(12, 156)):
    image = Image.fromarray(frame)
    ImageDraw.Draw(image).multiline_text(position, text, fill=color, font=ImageFont.load_default(14), spacing=2)
    return np.array(image)


def scale_image(image, factor):
    return cv2.convertScaleAbs(image, alpha=factor)


def compute_largest_increase(values):
    return (values - np.minimum.accumulate(values)).max()
