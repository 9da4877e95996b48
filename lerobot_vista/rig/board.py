"""The ChArUco calibration board: printing it and finding it."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

_SQUARES = (7, 5)
_MARKER_SHARE = 0.75
_MARGIN_SHARE = 0.1  # of a square
_MIN_CORNERS = 10


@dataclass(frozen=True)
class Sighting:
    """The board's corners in one image."""

    points: np.ndarray  # (N, 3), metres in the board's frame
    pixels: np.ndarray  # (N, 2)


@dataclass(frozen=True)
class Board:
    # The side of one printed square, in millimetres. Measure it: printers scale.
    square_mm: float = 36.0

    def __post_init__(self) -> None:
        if not 5 <= self.square_mm <= 500:
            raise ValueError(f"square_mm is {self.square_mm}. Give the side of one square in millimetres, 5 to 500.")

    @property
    def _pattern(self) -> cv2.aruco.CharucoBoard:
        side, markers = self.square_mm / 1000, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        return cv2.aruco.CharucoBoard(_SQUARES, side, side * _MARKER_SHARE, markers)

    def picture(self, pixels_per_square: int) -> tuple[np.ndarray, tuple[float, float]]:
        """A grey image of the board with its white margin, and that image's width and height in metres."""
        pattern = self._pattern.generateImage([count * pixels_per_square for count in _SQUARES])
        image = np.pad(pattern, round(_MARGIN_SHARE * pixels_per_square), constant_values=255)
        metres = self.square_mm / 1000 / pixels_per_square
        return image, (image.shape[1] * metres, image.shape[0] * metres)

    def save_pdf(self, path: Path) -> None:
        """A page of the board's true size. The default board fits A4 and US Letter."""
        image, (width, _) = self.picture(pixels_per_square=480)
        Image.fromarray(image).convert("1").save(path, "PDF", resolution=image.shape[1] / width * 0.0254)

    def find(self, image: np.ndarray) -> Sighting | None:
        """Look in an RGB image (H, W, 3)."""
        pattern = self._pattern
        pixels, numbers, *_ = cv2.aruco.CharucoDetector(pattern).detectBoard(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
        if numbers is None or len(numbers) < _MIN_CORNERS:
            return None
        points = np.asarray(pattern.getChessboardCorners())[numbers.flatten().astype(int)]
        return Sighting(points.astype(np.float64), pixels.reshape(-1, 2).astype(np.float64))
