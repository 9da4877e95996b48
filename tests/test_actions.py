from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import new_spec
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lerobot_vista.actions import GripperFrameActions, Range
from lerobot_vista.actions.fence import Fence
from lerobot_vista.arms.find import BUILT_IN
from lerobot_vista.arms.piper import FEATURE_NAMES, LOWER_LIMITS, UPPER_LIMITS, piper_arm
from lerobot_vista.geometry.transforms import rigid, rotation_vector, transform_points
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.world import HOME


def gripper_frame(arm, names, fence=None):
    """For chunks of 0.8 s. It leaves the values that are not joints unscaled."""
    others = len(names) - len(arm.joint_names)
    unscaled = Range((-1.0,) * others, (1.0,) * others)
    relative = tuple(name in arm.joint_names for name in names)
    settings = replace(new_spec().actions, relative_values=relative, action_range=unscaled)
    return GripperFrameActions(settings, arm, names, 0.8, fence and Fence(fence, None, [arm], names, names))


MOVES = gripper_frame(piper_arm(), FEATURE_NAMES)
JOINTS = torch.tensor([1.0] * 6 + [0.0])
START = (torch.tensor(HOME).float() * JOINTS)[None]


@given(st.lists(st.floats(-1.5, 1.5), min_size=3, max_size=3))
def test_rotation_vectors_match_scipy(vector):
    expected = torch.tensor(Rotation.from_rotvec(vector).as_matrix())
    turn = torch.tensor(vector, dtype=torch.float64)
    torch.testing.assert_close(rigid(turn, turn)[:3, :3], expected)
    torch.testing.assert_close(rotation_vector(expected), turn)


def test_decoding_inverts_encoding():
    state = START + torch.tensor([30, 10, 10, 30, 0, 60, 0]) * (2 * torch.rand(50, 7) - 1)
    actions = state[:, None] + 14 * torch.rand(50, 8, 7) - 7
    decoded = MOVES.decode(MOVES.encode(actions, state), state)
    torch.testing.assert_close(decoded, actions, atol=3, rtol=0)  # joints that nearly cancel are damped
    poses = (piper_arm().base_from_gripper(targets, FEATURE_NAMES) for targets in (decoded, actions))
    assert (next(poses) - next(poses))[..., :3, 3].norm(dim=-1).quantile(0.99) < 0.001


def working(model, unit, degrees):
    """An arm with fitted offsets, its moves, and states (50, J + 1) around a pose."""
    arm = BUILT_IN[model]().in_unit(unit).shifted(torch.linspace(-0.1, 0.1, len(degrees)))
    names = [*arm.joint_names, "gripper"]
    angles = torch.tensor(degrees).deg2rad() + 0.6 * (torch.rand(50, len(degrees)) - 0.5)
    states = F.pad((angles - arm.offset) / arm.scale, (0, 1)).float()
    return arm, names, gripper_frame(arm, names), states


@pytest.mark.parametrize(
    ("model", "unit", "degrees"),
    [
        ("so101", "degrees", [0, 0, 10, 60, 0]),
        ("so101", "percent", [30, -40, 40, 0, 90]),
        ("so100", "ticks", [0, 0, 10, 60, 0]),
        ("so100", "degrees", [0, -60, 60, 30, 0]),
        ("franka", "radians", [0, -20, 0, -130, 0, 110, 45]),
        ("piper_x", "degrees", [0, 80, -60, 40, 0, 0]),
    ],
)
def test_decoding_inverts_encoding_on_any_arm_and_in_any_unit(model, unit, degrees):
    arm, names, moves, states = working(model, unit, degrees)
    actions = states[:, None] + F.pad(
        0.2 * (torch.rand(50, 8, len(degrees)) - 0.5) / arm.scale.float(), (0, 1), value=3.0
    )
    decoded = moves.decode(moves.encode(actions, states), states)
    found, wanted = (arm.base_from_gripper(targets, names) for targets in (decoded, actions))
    assert (found - wanted)[..., :3, 3].norm(dim=-1).max() < 0.001
    assert (found - wanted)[..., :3, :3].abs().max() < 0.01
    torch.testing.assert_close(decoded[..., -1], actions[..., -1])


def test_five_joints_give_up_a_rotation_that_they_cannot_make_and_keep_the_position():
    arm, names, moves, states = working("so101", "percent", [0, -30, 40, 0, 0])
    wanted = torch.randn(50, 8, 7) * torch.tensor([0.2] * 3 + [0.4] * 3 + [0])
    reached = arm.base_from_gripper(moves.decode(wanted, states), names)[..., :3, 3]
    goals = transform_points(arm.base_from_gripper(states, names), moves._expanded(wanted)[..., :3])
    assert (reached - goals).norm(dim=-1).max() < 0.001


def test_a_cheap_arm_that_reads_past_a_limit_is_neither_jerked_back_nor_driven_on():
    arm = BUILT_IN["so101"]()
    moves, state = gripper_frame(arm, arm.joint_names), torch.tensor([[0.0, -108, 90, 60, 0]])
    assert (moves.decode(torch.zeros(1, 1, 6), state) - state).abs().max() < 0.01
    assert (moves.decode(torch.randn(1, 100, 6), state) - state)[..., 1].min() > -1e-3


@pytest.mark.parametrize("start", [[0, 100, -60, 0, 40, 0, 0], [50, 70, -30, 20, 30, -40, 0]])
def test_one_move_is_the_same_step_along_the_fingers_anywhere_in_mujoco(start):
    world, state = Tabletop("place_sponge", 32).world, torch.tensor([start]).float()
    world.reset(state[0].numpy())
    before, axes = world.data.site("gripper").xpos.copy(), world.data.site("gripper").xmat.reshape(3, 3).copy()
    world.reset(MOVES.decode(torch.tensor([[[0, 0, -1.0, 0, 0, 0, 0]]]), state)[0, 0].numpy())
    np.testing.assert_allclose(world.data.site("gripper").xpos - before, -0.05 * axes[:, 2], atol=5e-4)


def test_a_wild_move_stays_within_the_limits_and_a_singular_wrist_does_not_spin():
    targets = MOVES.decode(1e6 * torch.randn(1, 200, 7), START)[..., :6]
    assert (targets > torch.tensor(LOWER_LIMITS[:6]) - 1e-3).all()
    assert (targets < torch.tensor(UPPER_LIMITS[:6]) + 1e-3).all()
    straight = torch.tensor([[0, 65, -55, 0, 0.5, 0, 0]])
    assert (MOVES.decode(0.05 * torch.randn(1, 200, 7), straight) - straight).abs().max() < 5


def test_the_gripper_stops_at_the_fence_and_is_not_pulled_in_from_outside():
    arm = piper_arm()
    here = arm.base_from_gripper(START, FEATURE_NAMES)[0, :3, 3]
    fenced = gripper_frame(arm, FEATURE_NAMES, [(here - 0.02).tolist(), (here + 0.02).tolist()])
    moves = F.pad(torch.randn(1, 100, 3), (0, 4))
    reached = arm.base_from_gripper(fenced.decode(moves, START)[0], FEATURE_NAMES)[:, :3, 3]
    assert (reached - here).abs().max() == pytest.approx(0.02, abs=0.002)
    outside = START + 30 * torch.eye(7)[0]
    assert (fenced.decode(0 * moves, outside) - outside).abs().max() < 0.01
