"""Taking over from a policy with the leader, and training on what DAgger records."""

import json
import shutil
from itertools import repeat
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from dataset_helpers import FRAMES, REPO, contents, joints, picture, record, rig_of, vector
from helpers import TINY_VLA, command, saved_spec, train
from lerobot.datasets import LeRobotDataset
from piper_helpers import action, leader, until

from lerobot_vista.arms.piper import FEATURE_NAMES, piper_arm
from lerobot_vista.data import keys
from lerobot_vista.data.columns import Columns
from lerobot_vista.data.corrections import corrected_stretches, keep_rig
from lerobot_vista.data.facts import Robot
from lerobot_vista.data.joining import join
from lerobot_vista.data.preparing import prepare_dataset
from lerobot_vista.data.trajectories import Trajectories
from lerobot_vista.piper.clutch import Clutch

TOP = keys.image("top")
FEATURES = {TOP: picture(dtype="video"), keys.image("wrist"): picture(), **joints(list(FEATURE_NAMES))}
INTERVENTION = {"intervention": {"dtype": "bool", "shape": (1,), "names": None}}


def pose(turn=0.0, opening=70.0):
    return np.array([turn, 60, -50, 0, 50, 0, opening], np.float32)


def demonstrations(root, features=FEATURES, episodes=2):
    def given(episode, index):
        return dict.fromkeys([keys.STATE, keys.ACTIONS], pose(5 * index + episode, 70 - 5 * index))

    return record(root, features, episodes, given, "vista_piper")


def corrections(root, corrected=(0, 0, 1, 1, 1, 1), turns=(0, 10, 20, 20, 30, 170)):
    """As DAgger records with --strategy.record_autonomous=true."""

    def given(_, index):
        values = {keys.STATE: pose(min(turns[index], 140)), keys.ACTIONS: pose(turns[index])}
        return values | {"intervention": np.array([bool(corrected[index])])}

    return record(root, FEATURES | INTERVENTION, 1, given, "vista_piper")


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """A camera was moved from x = 0.6 to 0.7 between them."""
    folder = tmp_path_factory.mktemp("recordings")
    demonstrations(folder / "first")
    rig_of(piper_arm(), x=0.6).save(folder / "rig.json")
    keep_rig(corrections(folder / "second"), rig_of(piper_arm(), x=0.7), has_episodes=False)
    return folder


@pytest.fixture
def folder(recordings, tmp_path):
    return shutil.copytree(recordings, tmp_path / "data")


def joined(folder, *names, rig="rig.json"):
    root, _ = join(REPO, [folder / name for name in names or ("first", "second")], rig and folder / rig)
    return LeRobotDataset(REPO, root)


@pytest.mark.slow
def test_the_leader_takes_over_where_the_arm_stands(table):
    """These are LeRobot's calls as it pauses, starts a correction and ends it."""
    table.leader_moves = repeat(pose(-60, opening=70))
    with leader() as teleop:
        teleop.enable_torque()
        teleop.send_feedback(action(pose(20, opening=25)))
        teleop.disable_torque()
        assert teleop.get_action() == action(pose(20, opening=25))
        table.leader_moves = repeat(pose(-50, opening=60))
        until(lambda: teleop.get_action() == action(pose(30, opening=25)))

        teleop.enable_torque()
        table.leader_moves = repeat(pose(0, opening=60))
        until(lambda: teleop._pose()[0] == 0)
        assert teleop.get_action() == action(pose(30, opening=25))
        teleop.disable_torque()
        assert teleop.get_action() == action(pose(30, opening=25))


@pytest.mark.parametrize(
    ("arm", "leaders", "expected"),
    [
        (25, [70, 70, 40, 10, 60], [25, 25, 25, 10, 60]),
        (70, [0, 30, 69, 20], [70, 70, 69, 20]),
        (-8, [70, 30, 1, 40], [-8, -8, 1, 40]),
        (100, [30, 69, 20], [100, 69, 20]),
    ],
)
def test_the_gripper_keeps_its_opening_until_the_leaders_meets_it(arm, leaders, expected):
    clutch = Clutch()
    clutch.disengage(pose())
    clutch.set_pose(pose(opening=arm))
    clutch.engage(pose(opening=leaders[0]))
    assert [clutch.action(pose(opening=opening))[6] for opening in leaders] == expected


def test_only_the_operators_motion_is_kept():
    is_corrected = np.array([0, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 0, 1, 1], bool)
    actions = np.array([[9, 0, 0.1, 0, 5, 9, 9.1, 9, 3, 4, 4, 0, 1, 8]]).T
    assert corrected_stretches(is_corrected, actions, np.array([100])) == [slice(3, 6), slice(12, 14)]


@pytest.mark.slow
def test_corrections_join_the_demonstrations_with_their_own_pictures_and_rig(folder):
    before = contents(folder / "first"), contents(folder / "second")
    dataset, source = joined(folder), LeRobotDataset(REPO, folder / "second")
    assert list(dataset.meta.episodes["length"]) == [FRAMES, FRAMES, 3]
    assert "intervention" not in dataset.features
    for index, recorded, turn in zip(range(2 * FRAMES, len(dataset)), (3, 4, 5), (20, 30, 150), strict=True):
        frame = dataset[index]
        assert frame[keys.ACTIONS][0] == pytest.approx(turn)
        for key in (TOP, keys.image("wrist"), keys.STATE):
            assert torch.equal(frame[key], source[recorded][key])
    places = [dataset[index][keys.base_from_camera("top")][3].item() for index in (0, len(dataset) - 1)]
    assert places == pytest.approx([0.6, 0.7])
    assert before == (contents(folder / "first"), contents(folder / "second"))

    robot = Robot(fps=10, state_names=FEATURE_NAMES, action_names=FEATURE_NAMES)
    segments = Trajectories(Columns(dataset.meta), robot, skips_pauses=False).segments(torch.zeros(len(dataset), 3))
    assert segments.is_finished.tolist() == [True] * 2 * FRAMES + [False] * 3


@pytest.mark.slow
def test_a_join_is_reused_until_a_recording_or_its_rig_changes(folder):
    first = joined(folder).root
    assert joined(folder).root == first
    rig_of(piper_arm(), x=0.5).save(folder / "rig.json")
    assert joined(folder).root != first
    shutil.rmtree(folder / "first")
    demonstrations(folder / "first", episodes=3)
    assert joined(folder).num_episodes == 4


@pytest.mark.slow
def test_attached_demonstrations_take_corrections_with_no_further_attach(folder):
    flags = [f"--repo_id={REPO}", f"--root={folder / 'first'}", f"--rig={folder / 'rig.json'}"]
    command("lerobot-vista", "attach", *flags, f"--output_root={folder / 'attached'}")
    dataset = joined(folder, "attached", "second", rig=None)
    places = [dataset[index][keys.base_from_camera("top")][3].item() for index in (0, len(dataset) - 1)]
    assert places == pytest.approx([0.6, 0.7])


@pytest.mark.slow
def test_what_cannot_be_joined_is_refused_with_the_cause(folder):
    with pytest.raises(ValueError, match=r"first'\] have no calibration.*--policy.rig"):
        joined(folder, rig=None)
    with pytest.raises(FileNotFoundError, match=r"no dataset in .*thrid"):
        joined(folder, "first", "thrid")
    with pytest.raises(ValueError, match="twice"):
        joined(folder, "first", "second", "second")
    corrections(folder / "unaided", corrected=[0] * FRAMES)
    with pytest.raises(ValueError, match="unaided holds no correction"):
        joined(folder, "first", "unaided")
    demonstrations(folder / "images", FEATURES | {TOP: picture(), "observation.effort": vector(2)})
    with pytest.raises(ValueError, match=rf"differ in \['{TOP}'\]"):
        joined(folder, "images", "second")
    with pytest.raises(ValueError, match="recorded with another rig"):
        keep_rig(folder / "second", rig_of(piper_arm(), x=0.6), has_episodes=True)
    keep_rig(folder / "second", rig_of(piper_arm(), x=0.7), has_episodes=True)
    assert not list(folder.glob("*joined*"))


@pytest.mark.slow
def test_training_holds_out_demonstrations_and_never_imitates_the_policy(folder, tmp_path):
    flags = [*TINY_VLA, "--policy.scene=images", f"--policy.rig={folder / 'rig.json'}", "--steps=1"]
    checkpoint = train(f"{folder / 'first'},{folder / 'second'}", tmp_path / "run", *flags, "--dataset.eval_split=0.3")
    assert saved_spec(checkpoint).provenance.frames == FRAMES + 3
    saved = json.loads((checkpoint / "train_config.json").read_text())["dataset"]
    assert saved["root"] == str(next(folder.glob("first_joined_*")))

    alone = train(folder / "second", tmp_path / "alone", *flags)
    assert saved_spec(alone).provenance.frames == 3


def test_the_policys_own_frames_on_the_hub_are_refused(recordings, monkeypatch):
    monkeypatch.setattr("lerobot_vista.data.preparing._downloaded_metadata", lambda _: recordings / "second")
    dataset = SimpleNamespace(repo_id="test/rollout_on_hub", root=None, subfolder=None, repo_type="dataset")
    with pytest.raises(ValueError, match="hf download test/rollout_on_hub"):
        prepare_dataset(SimpleNamespace(dataset=dataset, job=SimpleNamespace(is_remote=False), resume=False))
