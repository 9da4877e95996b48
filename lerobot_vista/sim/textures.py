"""Random textures that tile: RGB (SIDE, SIDE, 3) from 0 to 1, for a square of `METRES`."""

import colorsys

import numpy as np
from scipy.ndimage import gaussian_filter

SIDE = 512  # pixels
METRES = 1.2

_WOOD_HUES = (0.05, 0.11)
_WOOD_SATURATIONS = (0.25, 0.6)
_WOOD_VALUES = (0.45, 0.8)
_GRAIN = (0.003, 0.1)  # metres across and along it
_FIGURE = (0.02, 0.3)  # metres, likewise
_WOOD_CONTRAST = 0.07

_PAINT_SATURATIONS = (0.0, 0.55)
_PAINT_VALUES = (0.2, 0.9)
_PERIODS = (0.03, 0.14)  # metres, of a pattern
_BLOTCH_SIZES = (0.006, 0.025)  # metres
_MOTTLE_SIZE = 0.03  # metres


def wood(rng: np.random.Generator) -> np.ndarray:
    color = _color(rng, _WOOD_HUES, _WOOD_SATURATIONS, _WOOD_VALUES)
    shade = 1 + _WOOD_CONTRAST * (_noise(rng, _GRAIN) + _noise(rng, _FIGURE))
    return color * np.rot90(shade, rng.integers(2))[..., None]


def paint(rng: np.random.Generator) -> np.ndarray:
    """One colour, with no pattern at all."""
    return np.broadcast_to(_color(rng, (0, 1), _PAINT_SATURATIONS, _PAINT_VALUES), (SIDE, SIDE, 3))


def cloth(rng: np.random.Generator) -> np.ndarray:
    """Checks, stripes, dots or blotches, in two colours."""
    repeats = round(METRES / rng.uniform(*_PERIODS))
    phases = np.linspace(0, 2 * np.pi * repeats, SIDE, endpoint=False)
    rows, columns = np.meshgrid(phases, phases)
    patterns = (
        np.sin(rows) * np.sin(columns) > 0,
        np.sin(rows + rng.integers(2) * columns) > 0,
        np.sin(rows) + np.sin(columns) > 1,
        _noise(rng, rng.uniform(*_BLOTCH_SIZES)) > 0,
    )
    return np.where(patterns[rng.integers(len(patterns))][..., None], paint(rng), paint(rng))


def mottle(rng: np.random.Generator, contrast: float) -> np.ndarray:
    """Nearly white, to be multiplied by a thing's own colour."""
    shade = 1 - contrast + contrast / 2 * _noise(rng, _MOTTLE_SIZE)
    return np.repeat(shade[..., None], 3, axis=-1)


def _color(rng: np.random.Generator, *hsv_ranges: tuple[float, float]) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(*(rng.uniform(*bounds) for bounds in hsv_ranges)))


def _noise(rng: np.random.Generator, metres: float | tuple[float, float]) -> np.ndarray:
    """(SIDE, SIDE) with a standard deviation of 1, and features of about this size."""
    noise = gaussian_filter(rng.standard_normal((SIDE, SIDE)), np.multiply(metres, SIDE / METRES), mode="wrap")
    return (noise - noise.mean()) / noise.std()
