"""Color statistics, and the linear map from one set of them to another.

Color statistics are 12 values for RGB in 0..1: the 3x3 root of the covariance, then the mean.
"""

import cv2
import numpy as np

from brushcam.imaging.resize import get_size

COLOR_STATISTICS_SIZE = 12
# Added to every covariance. It lies mostly along gray, which leaves a faint image when a style is one flat color.
COLOR_FLOOR = (1e-5 * np.eye(3) + 2e-4).astype(np.float32)


def compute_levels(image: np.ndarray) -> np.ndarray:
    """Return the largest of the three channels."""
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)


def compute_color_moments(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the 4x4 weighted mean of the products of (r, g, b, 1). Unlike a covariance, it averages over time."""
    colors = cv2.resize(image, get_size(weights), interpolation=cv2.INTER_NEAREST_EXACT).reshape(-1, 3).T
    samples = np.vstack([colors / np.float32(255), np.ones((1, weights.size), np.float32)])
    return np.einsum("in,jn->ij", samples * weights.ravel(), samples).astype(float) / weights.sum()


def convert_moments_to_statistics(moments: np.ndarray) -> np.ndarray:
    mean = moments[3, :3]
    variances, directions = np.linalg.eigh(moments[:3, :3] - np.outer(mean, mean) + COLOR_FLOOR)
    return np.append(directions * np.sqrt(variances.clip(0)) @ directions.T, mean)


def compute_color_statistics(image: np.ndarray, stride: int) -> np.ndarray:
    """Return the statistics of one pixel in `stride` along each side."""
    weights = np.ones([-(-side // stride) for side in image.shape[:2]], np.float32)
    return convert_moments_to_statistics(compute_color_moments(image, weights))


def compute_color_mapping(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 3x3 matrix and the shift that take colors with statistics `source` to statistics `target`."""
    matrix = target[:9].reshape(3, 3) @ np.linalg.inv(source[:9].reshape(3, 3))
    return matrix, target[9:] - matrix @ source[9:]
