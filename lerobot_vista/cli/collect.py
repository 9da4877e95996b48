"""`lerobot-vista collect`"""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lerobot.utils.constants import HF_LEROBOT_HOME

from ..data.staging import staged
from ..envs.tabletop_config import TabletopEnvConfig
from ..sim.demonstrations import DEFAULT_NOISE, Demonstrator, demonstrate
from ..sim.humanlike import demonstrate_like_a_person
from ..sim.recording import record
from ..sim.tabletop import Tabletop

_MAX_NOISE = 5  # degrees


@dataclass
class Config:
    """Record scripted demonstrations, with depth and calibration, as a LeRobot dataset."""

    # The dataset's name, such as me/sponge. Nothing is uploaded.
    repo_id: str
    # A new folder for it. The default is LeRobot's dataset folder.
    root: Path | None = None
    task: str = TabletopEnvConfig.task
    # plain, or lab: textures, shadows, real cameras' faults and servo lag.
    world: str = TabletopEnvConfig.world
    # Which lab: each number has its own table, light and cameras.
    room: int = TabletopEnvConfig.room
    # script, or humanlike: also scripted, but late, with pauses and an unsteady hand.
    operator: str = "script"
    # As for --env.variation. Leave it at none for a policy that is to be tested under those.
    variation: str = "none"
    episodes: int = 50
    # Frames a second: 5 to 30.
    fps: int = TabletopEnvConfig.fps
    # The height of each image, in pixels. Images are square, or 4:3 in a lab.
    image_size: int = TabletopEnvConfig.image_size
    # A rig file whose cameras replace the usual three, with their own names and sizes.
    rig: str | None = None
    # How far the script is pushed off each action, in degrees, so that episodes show corrections.
    noise: float = DEFAULT_NOISE
    seed: int = 0
    # Store videos: smaller on disk, slower to train from.
    video: bool = False


def run(config: Config) -> None:
    root = config.root or HF_LEROBOT_HOME / config.repo_id
    if config.episodes < 1:
        raise ValueError(f"--episodes is {config.episodes}. Record at least 1.")
    if not 0 <= config.noise <= _MAX_NOISE:
        raise ValueError(f"--noise is {config.noise}. Choose 0 to {_MAX_NOISE} degrees.")
    demonstrator = _demonstrator(config)
    if root.is_dir() and not any(root.iterdir()):
        root.rmdir()  # LeRobot insists on making the folder itself
    if root.exists():
        raise FileExistsError(f"{root} already exists. Choose another --root, or remove it.")
    setting = {name: getattr(config, name) for name in ("world", "room", "variation", "fps", "image_size", "rig")}
    table = Tabletop(config.task, **setting)
    with closing(table), staged(root) as draft:
        record(table, demonstrator, config.episodes, config.repo_id, draft.folder, seed=config.seed, video=config.video)
    print(f"Recorded {config.episodes} episodes in {root}")


def _demonstrator(config: Config) -> Demonstrator:
    if config.operator == "script":
        return partial(demonstrate, noise=config.noise)
    if config.operator != "humanlike":
        raise ValueError(f"--operator is {config.operator!r}. Choose script or humanlike.")
    if config.noise not in (0, DEFAULT_NOISE):
        raise ValueError("Nothing pushes the humanlike operator's arm. Remove --noise.")
    return demonstrate_like_a_person
