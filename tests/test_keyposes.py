"""Keyposes, and the samples that teach the way back to a demonstration."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import train, weights
from hypothesis import given, settings
from hypothesis import strategies as st
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_pre_post_processors
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation

from lerobot_vista import VistaVLAConfig
from lerobot_vista.augment.displace import finger_masks, from_moved_wrist, random_grips, with_moved_hand
from lerobot_vista.data.columns import Columns
from lerobot_vista.data.segments import closing_gap, segments
from lerobot_vista.data.trajectories import Trajectories
from lerobot_vista.geometry.transforms import rigid
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.tokens import PositionalEncoding, Tokens
from lerobot_vista.tokens.pointer import Hint, Pointer
from lerobot_vista.training.policy_loss import vla_inputs
from lerobot_vista.training.recovery import Recovery
from lerobot_vista.vla.keypose import Glimpse
from lerobot_vista.weights import sources

FRAMES = np.arange(100)
ARC = np.column_stack([FRAMES / 500, 0 * FRAMES, np.interp(FRAMES, [0, 30, 50, 70, 99], [0.2, 0, 0.1, 0, 0.1])])
# A camera 15 cm behind the fingertips and 4 cm to one side, looking along the gripper.
PROJECTION = torch.tensor([[1.5, 0, 0, 0.06], [0, 2, 0, 0], [0, 0, 1, 0.15]])


def cut(targets, openings=None, path=ARC, is_correction=False):
    return segments(targets, targets if openings is None else openings, path, [slice(0, 100)], [is_correction])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.sampled_from([1, -1, 0.001, -57.3]), st.floats(-100, 100), st.integers(0, 99))
def test_a_grasp_and_a_release_are_found_in_any_unit_through_a_trembling_trigger(scale, offset, seed):
    targets = np.interp(FRAMES, [26, 34, 66, 74], [70, 0, 0, 70]) + np.random.default_rng(seed).uniform(-4, 4, 100)
    found = cut(scale * targets + offset, scale * targets.clip(min=25) + offset)
    assert found.lasts.unique().tolist() == pytest.approx([30, 70, 99], abs=2)
    assert found.is_closed[[10, 50, 90]].tolist() == [False, True, False]
    assert found.has_keypose[[10, 50, 90]].tolist() == [True, True, False]


def test_opening_a_gripper_that_rested_shut_is_no_keypose():
    found = cut(np.interp(FRAMES, [10, 11, 30, 31, 70, 71], [0, 1, 1, 0, 0, 1]))
    assert found.lasts.unique().tolist() == [30, 70, 99] and not found.is_closed[0]


def test_a_push_has_keyposes_where_it_touches_down_and_where_it_ends():
    path = np.column_stack([FRAMES / 300, 0 * FRAMES, np.interp(FRAMES, [0, 40], [0.2, 0.01])])
    found = cut(np.zeros(100), path=path)
    assert found.lasts.unique().tolist() == [39, 99]
    assert found.lasts[37] == 99, "a keypose that is as good as reached gives way to the next"
    assert found.has_keypose[:95].all() and not found.has_keypose[95:].any() and not found.ends_in_grip.any()


@pytest.mark.parametrize("scale", [1, -0.001])
def test_an_empty_gripper_is_recognised_only_if_it_never_holds_anything_thin(scale):
    is_holding = (FRAMES > 30) & (FRAMES < 70)
    targets = np.where(is_holding, 0.0, 70)
    assert closing_gap(scale * targets, scale * targets.clip(min=30), is_holding) == pytest.approx([scale * 30, 0])
    thin_at_last = targets.clip(min=np.where(FRAMES < 60, 30, 1))
    assert closing_gap(scale * targets, scale * thin_at_last, is_holding) is None


def test_where_a_correction_stops_is_neither_a_keypose_nor_the_end_of_the_task():
    found = cut(np.where(FRAMES <= 30, 70.0, 0), is_correction=True)
    assert found.is_finished.tolist() == (FRAMES <= 30).tolist()


def test_a_tighter_hold_never_looks_like_a_miss():
    torch.manual_seed(0)
    has_missed, is_holding = torch.arange(300) < 100, torch.arange(300) >= 200
    missed, open_, held = random_grips(torch.where(is_holding, 30.0, 70), has_missed, is_holding, 30, 0).split(100)
    assert 0 <= missed.min() <= missed.max() <= 6 and (open_ == 70).all()
    assert 18 <= held.min() < 22 and held.median() == 30


def test_the_pointer_takes_one_of_two_like_things_and_never_the_space_between():
    torch.manual_seed(0)
    pointer = Pointer(3, 4, 5, 2, PositionalEncoding(in_base=False, from_gripper=True))
    places = torch.tensor([[0.1, 0, 0.1], [-0.1, 0, 0.1]])
    centers = (places.repeat(10, 1) + 0.005 * torch.randn(20, 3)).expand(2, -1, -1)
    tokens = Tokens(torch.ones(2, 20, 3), centers, torch.ones(2, 20))
    others = torch.zeros(2, 4), torch.zeros(2, 5), torch.zeros(2, 2)
    assert torch.cdist(pointer(tokens, *others, None).point, places).amin(1).max() < 0.01
    torch.testing.assert_close(pointer(tokens, *others, Hint(places, torch.ones(2))).point, places, atol=0.01, rtol=0)


def picture_of_a_dot(point, side=128):
    """By the pinhole formula, for `PROJECTION`."""
    x, y, z = point
    column, row = (np.array([1.5 * (x + 0.04), 2 * y]) / (z + 0.15) + 1) * side / 2 - 0.5
    rows, columns = np.mgrid[:side, :side]
    dot = np.exp(-((columns - column) ** 2 + (rows - row) ** 2) / 8)
    return torch.tensor(dot, dtype=torch.float32).expand(1, 3, -1, -1)


def middle_of(picture):
    weights = (picture[0, 0] - 0.5).clamp(min=0).numpy()
    return [np.average(axis, weights=weights) for axis in np.indices(weights.shape)]


@pytest.mark.parametrize("ahead", [0.02, 0.15])
def test_a_glimpse_shows_a_thing_at_the_same_place_from_near_and_far(ahead):
    glimpse = Glimpse(PROJECTION.tolist())
    picture = glimpse.picture(picture_of_a_dot((0.0, 0.01, ahead)), torch.tensor([[-0.02, 0.01, ahead]]))
    assert middle_of(picture) == pytest.approx([11.5 + 0.02 / 0.12 * 23, 11.5], abs=0.5)


def test_a_warped_wrist_image_is_what_the_moved_camera_would_see_but_the_fingers_stay():
    point, translation, rotation = np.array([-0.02, 0.01, 0.08]), [0.02, -0.01, 0.015], [0.05, -0.03, 0.4]
    fingers = torch.zeros(1, 1, 128, 128, dtype=torch.bool)
    fingers[..., -20:, :20] = True
    image = picture_of_a_dot(point).masked_fill(fingers, 0.4)
    displacement = rigid(torch.tensor([translation]), torch.tensor([rotation]))
    warped = from_moved_wrist(image, fingers, PROJECTION, displacement, torch.tensor([0.08]))
    expected = picture_of_a_dot(Rotation.from_rotvec(rotation).inv().apply(point - translation))
    assert middle_of(warped) == pytest.approx(middle_of(expected), abs=0.2)
    assert torch.equal(warped == 0.4, fingers.expand(-1, 3, -1, -1))


def test_fingers_are_what_all_samples_with_one_opening_share():
    images = torch.full((5, 3, 64, 64), 0.6)
    images[:, :, 40:, 10:20] = 0.1
    for sample in range(5):
        images[sample, :, 5:15, 12 * sample : 12 * sample + 10] = 0.9
    masks, is_known = finger_masks(images, torch.tensor([[1.0], [1], [0.95], [1], [-1]]))
    assert is_known.tolist() == [True, True, True, True, False]
    assert masks[:4, 0, 40:, 10:20].all() and not masks[:4, 0, :36].any()


def test_the_hand_and_what_it_holds_move_and_the_table_does_not():
    hand, between_the_fingers, table = [0, 0, -0.1], [0, 0, 0], [0.2, 0, 0.05]
    centers = torch.tensor([hand, between_the_fingers, table]).expand(2, -1, -1)
    displacement = rigid(torch.tensor([[0.01, 0, 0]] * 2), torch.zeros(2, 3))
    scene = Tokens(centers, centers, centers[..., 0])
    moved = with_moved_hand(scene, torch.eye(4).expand(2, 4, 4), displacement, torch.tensor([False, True]))
    torch.testing.assert_close((moved.centers - centers)[..., 0], torch.tensor([[0.01, 0, 0], [0.01, 0.01, 0]]))


@pytest.fixture(scope="module")
def lessons(dataset):
    """A policy's spec, its dataset's trajectories, and a function from rows and moves to a lesson."""
    frames = LeRobotDataset("test/sponge", dataset)
    config = VistaVLAConfig(preset="nano", scene="images", pretrained_backbones=False, device="cpu")
    policy = make_policy(config, frames.meta)
    preprocess, _ = make_pre_post_processors(config)
    trajectories = Trajectories(Columns(frames.meta), policy.spec.robot, skips_pauses=False)
    recovery = Recovery(policy.spec, trajectories)

    def lesson(row, move, has_missed=False):
        inputs = vla_inputs(policy.vla, policy.spec, preprocess(torch.utils.data.default_collate([frames[row]])), None)
        moves = torch.tensor([move], dtype=torch.float32)
        return recovery.displaced(inputs, torch.tensor([row]), moves, torch.tensor([has_missed]))

    return policy.spec, trajectories, lesson


def test_the_datasets_wrist_camera_projects_as_the_simulator_draws(lessons):
    spec, _, _ = lessons
    with closing(Tabletop("place_sponge", 96)) as table:
        table.reset(np.random.default_rng(0))
        data, fovy = table.world.data, table.world.model.camera("wrist").fovy[0]
        gripper, camera = data.site("gripper"), data.camera("wrist")
        point = np.array([0.03, -0.02, 0.05])
        in_world = gripper.xpos + gripper.xmat.reshape(3, 3) @ point
        right, up, back = camera.xmat.reshape(3, 3).T @ (in_world - camera.xpos)
    x, y, depth = np.array(spec.vla.wrist_projection) @ [*point, 1]
    assert [x / depth, y / depth] == pytest.approx(
        np.array([right, -up]) / -back / np.tan(np.radians(fovy / 2)), abs=2e-3
    )


def test_an_undisplaced_lesson_is_the_demonstration(lessons):
    spec, trajectories, lesson = lessons
    expected = spec.action_space.encode(trajectories.actions[None, 3:11], trajectories.states[3:4])
    torch.testing.assert_close(lesson(3, [0] * 6).targets, expected, atol=1e-4, rtol=0)


def taught_path(spec, lesson):
    """(T, 3) in the base frame, from the displaced gripper."""
    moves = spec.action_space._expanded(lesson.targets)[0, :, :3].numpy()
    pose = lesson.inputs.base_from_gripper[0].numpy()
    return moves @ pose[:3, :3].T + pose[:3, 3]


def test_a_gripper_beside_its_grasp_stays_open_backs_away_and_rejoins_the_demonstrated_path(lessons):
    spec, trajectories, lesson = lessons
    demonstrated = spec.action_space.pose(trajectories.actions)[:, :3, 3].numpy()
    grasp = int((trajectories.actions[:, -1] < 35).nonzero()[0])
    assert lesson(grasp - 1, [0] * 6).targets[0, :, -1].min() < -0.9

    beside = lesson(grasp - 1, [0, 0.03, 0, 0, 0, 0])
    path = taught_path(spec, beside)
    assert beside.inputs.keypose.move[0].tolist() == pytest.approx([0, -0.03, 0, 0, 0, 0], abs=1e-4)
    assert beside.targets[0, :4, -1].min() > 0.9
    assert path[4, 2] > demonstrated[grasp, 2] + 0.015
    assert np.linalg.norm(demonstrated[:grasp] - path[-1], axis=1).min() < 1e-4


def test_a_gripper_that_closed_on_nothing_opens_and_backs_away(lessons):
    spec, trajectories, lesson = lessons
    grasp = int((trajectories.actions[:, -1] < 35).nonzero()[0])
    missed = lesson(grasp - 1, [0] * 6, has_missed=True)
    assert spec.actions.state_range.take([-1]).unnormalized(missed.inputs.state).item() < 8
    assert missed.targets[0, :4, -1].min() > 0.9
    assert taught_path(spec, missed)[4, 2] > missed.inputs.base_from_gripper[0, 2, 3] + 0.02
    assert (missed.inputs.images[:, -1] == 0.5).all() and missed.inputs.images[:, 0].std() > 0.05


def test_the_last_frame_teaches_holding_still(lessons):
    spec, trajectories, lesson = lessons
    last = lesson(len(trajectories.actions) - 1, [0] * 6)
    assert not last.is_pad.any() and np.ptp(taught_path(spec, last), axis=0).max() < 1e-5


def test_a_policy_without_a_calibrated_wrist_sees_a_blank_in_place_of_a_wrong_image(lessons):
    spec, trajectories, lesson = lessons
    inputs = lesson(3, [0] * 6).inputs
    uncalibrated = replace(spec, vla=replace(spec.vla, wrist_projection=None))
    recovery = Recovery(uncalibrated, trajectories)
    moved = recovery.displaced(inputs, torch.tensor([3]), torch.full((1, 6), 0.01), torch.tensor([False]))
    assert (moved.inputs.images[:, -1] == 0.5).all() and inputs.images[:, -1].std() > 0.05


@pytest.mark.slow
def test_the_pretrained_baseline_trains_with_keyposes_and_keeps_its_resnet_frozen(dataset, tmp_path):
    flags = ["--policy.type=vistavla", "--policy.preset=nano", "--policy.scene=images", "--policy.backbone=nano_resnet"]
    saved = weights(train(dataset, tmp_path / "run", *flags, "--steps=2"))
    assert "vla.finder.to_point.0.weight" in saved
    published = load_file(sources.RESNET18.download("model.safetensors"))
    for name in ("conv1.weight", "layer2.1.bn2.running_mean"):
        assert torch.equal(saved[f"vla.backbone.resnet.{name}"], published[name])
