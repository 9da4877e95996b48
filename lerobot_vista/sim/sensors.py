"""What a real camera makes of a renderer's ideal picture and depth."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from ..rig import RigCamera
from .cameras import vertical_field_of_view
from .world import World

_SAMPLES_PER_PIXEL = 4
_FINE_FOCAL = 400  # pixels
_UNDISTORTION_ITERATIONS = 50

# Stereo depth, as from a RealSense. Intel gives 0.08 pixels as a usual error of disparity.
_BASELINES = {"base": 0.05, "flange": 0.018}  # metres, of a D435 and a D405
_STEREO_FOCAL = 425  # pixels
_DISPARITY_NOISE = 0.08  # pixels
_MAX_DISPARITY = 126  # pixels; what is nearer is not measured
_NOISE_GRAIN = 0.03  # radians over which errors are alike
_FAT_EDGE = 0.008  # radians by which what is near spreads over what is behind it
_EDGE_STEP = 0.02  # of the depth
_HOLE_DEVIATIONS = 2.0  # patches of noise beyond this have no depth, which is one pixel in 44


@dataclass(frozen=True)
class Response:
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)  # of red, green and blue: exposure and white balance
    noise: float = 3.0  # grey levels of 255
    blur: float = 0.0  # radians, as a standard deviation


class Sensor:
    """It takes ideal pictures of `ideal_size` and `ideal_focal`."""

    def __init__(self, camera: RigCamera, rng: np.random.Generator, response: Response | None = None) -> None:
        height, width = camera.size
        pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).astype(np.float32)
        rays = cv2.undistortPointsIter(
            pixels.reshape(-1, 1, 2),
            camera.intrinsics.numpy(),
            camera.distortion.numpy(),
            R=np.eye(3),
            P=np.eye(3),
            criteria=(cv2.TERM_CRITERIA_COUNT, _UNDISTORTION_ITERATIONS, 0),
        )
        self.ideal_focal = camera.intrinsics[0, 0].item()
        from_center = self.ideal_focal * rays.reshape(height, width, 2)
        half_sides = np.ceil(np.abs(from_center).max((0, 1))) + 1
        half_width, half_height = half_sides
        self.ideal_size = (2 * int(half_height), 2 * int(half_width))
        self._sources = (from_center + half_sides - 0.5).astype(np.float32)  # (H, W, 2) pixels of the ideal picture
        self._baseline = _BASELINES[camera.mount]
        self._response = response or Response()
        self._rng = rng

    @property
    def ideal_fovy(self) -> float:
        """In degrees."""
        return vertical_field_of_view(self.ideal_size[0], self.ideal_focal)

    @property
    def is_smooth(self) -> bool:
        """Whether its blur hides the steps of an edge. Software rendering is thrice as fast without multisampling."""
        return self._response.blur > 0 and self.ideal_focal >= _FINE_FOCAL

    def expose(self, ideal: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8."""
        response = self._response
        image = self._distorted(ideal, cv2.INTER_LINEAR)
        if response.blur:
            image = cv2.GaussianBlur(image, (0, 0), response.blur * self.ideal_focal)
        noise = response.noise * self._rng.standard_normal((*image.shape[:2], 1), np.float32)
        exposed = cv2.multiply(image, np.array([*response.gains, 0.0]), dtype=cv2.CV_32F)
        return cv2.add(exposed, cv2.cvtColor(noise, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)  # it rounds and clips

    def measure(self, ideal: np.ndarray) -> np.ndarray:
        """Depth (H, W, 1) as uint16 millimetres, with 0 where the stereo pair finds no match."""
        depth = ideal[..., 0].astype(np.float32) / 1000
        is_occluded = self._hidden_from_second_imager(depth)
        side = 1 + max(round(2 * _FAT_EDGE * self.ideal_focal), 1)
        nearest = cv2.erode(depth, np.ones((side, side)))
        depth = np.where(nearest < (1 - _EDGE_STEP) * depth, nearest, depth)

        disparity = _STEREO_FOCAL * self._baseline / depth + _DISPARITY_NOISE * self._patchy_noise()
        is_hole = is_occluded | (disparity > _MAX_DISPARITY) | (self._patchy_noise() > _HOLE_DEVIATIONS)
        millimetres = np.where(is_hole, 0, 1000 * _STEREO_FOCAL * self._baseline / disparity)
        return self._distorted(millimetres.round().astype(np.uint16), cv2.INTER_NEAREST)[..., None]

    def _distorted(self, ideal: np.ndarray, interpolation: int) -> np.ndarray:
        return cv2.remap(ideal, self._sources[..., 0], self._sources[..., 1], interpolation)

    def _hidden_from_second_imager(self, depth: np.ndarray) -> np.ndarray:
        """It sits to the right, so there are shadows to the left of near things."""
        columns = np.arange(depth.shape[1]) - self.ideal_focal * self._baseline / depth
        leftmost_of_the_rest = np.minimum.accumulate(columns[:, ::-1], axis=1)[:, ::-1]
        return columns > leftmost_of_the_rest

    def _patchy_noise(self) -> np.ndarray:
        """Of the ideal size, with a standard deviation of 1."""
        cells = [round(side / self.ideal_focal / _NOISE_GRAIN) + 1 for side in self.ideal_size]
        noise = cv2.resize(self._rng.standard_normal(cells, np.float32), self.ideal_size[::-1])
        return noise / noise.std()


class RealCameras:
    """A world's cameras, with the lenses and lags of its rig."""

    def __init__(self, world: World, rng: np.random.Generator, responses: Mapping[str, Response] | None = None) -> None:
        self._world = world
        self._sensors = {
            name: Sensor(camera, rng, (responses or {}).get(name)) for name, camera in world.rig.cameras.items()
        }
        is_smooth = all(sensor.is_smooth for sensor in self._sensors.values())
        world.model.vis.quality.offsamples = 0 if is_smooth else _SAMPLES_PER_PIXEL
        for name, sensor in self._sensors.items():
            world.model.camera(name).fovy = sensor.ideal_fovy

    def render(self, camera: str) -> np.ndarray:
        sensor = self._sensors[camera]
        return sensor.expose(self._world.render(camera, sensor.ideal_size, self._lag(camera)))

    def render_depth(self, camera: str) -> np.ndarray:
        sensor = self._sensors[camera]
        return sensor.measure(self._world.render_depth(camera, sensor.ideal_size, self._lag(camera)))

    def _lag(self, camera: str) -> float:
        return self._world.rig.cameras[camera].lag_s
