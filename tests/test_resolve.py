"""`resolve`, as a pure function of options, a saved spec, facts about a dataset and the run."""

import json
from copy import deepcopy
from dataclasses import FrozenInstanceError, fields, replace

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lerobot_vista.actions import Range
from lerobot_vista.arms.find import BUILT_IN
from lerobot_vista.data.facts import DatasetFacts, Robot, Workspace
from lerobot_vista.data.provenance import Provenance
from lerobot_vista.spec import FieldOptions, Purpose, RunContext, VLAOptions, resolve
from lerobot_vista.spec.presets import CONSTANTS, PRESETS

FENCE = [[0.2, -0.1, 0.05], [0.4, 0.1, 0.3]]
BOX = ((0.25, -0.2, 0.03), (0.45, 0.2, 0.2))


def facts(arm="piper", cameras=("left", "right", "wrist"), distance=0.6, calibrated=True, fps=10.0):
    kinematics = BUILT_IN[arm]()
    names = (*kinematics.joint_names, "gripper.pos")
    robot = Robot(fps=fps, state_dim=len(names), state_names=names, action_dim=len(names), action_names=names)
    spans = tuple(float(index + 1) for index in range(len(names)))
    return DatasetFacts(
        image_sizes=dict.fromkeys(cameras, (48, 64)),
        calibrated_cameras=frozenset(cameras if calibrated else ()),
        camera_distances=dict.fromkeys(cameras, distance) if calibrated else {},
        robot=robot,
        has_gripper_pose=calibrated,
        arm=kinematics.as_entry(),
        workspace=Workspace((kinematics.as_entry(),), BOX, hand_floors=(0.02,) * 9),
        state_range=Range((0.0,) * len(names), spans),
        action_range=Range((0.0,) * len(names), spans),
        offset_range=Range((-0.5,) * len(names), (0.5,) * len(names)),
        provenance=Provenance(repo_id="me/sponge", episodes=3, tasks=("lift it",)),
    )


PIPER = facts()


def new(dataset=PIPER, run=None, **options):
    return resolve(VLAOptions(**{"preset": "nano"} | options), None, dataset, run or RunContext())


def options_of(spec, **changes):
    """What LeRobot parses from the checkpoint's config.json, with flags over it."""
    options, values = VLAOptions(), spec.values() | changes
    for option in fields(options):
        if option.name in values:
            setattr(options, option.name, values[option.name])
    return options


def reopened(saved, dataset=None, typed=(), run=None, **changes):
    run = replace(run or RunContext(), typed=frozenset(typed))
    return resolve(options_of(saved, **changes), saved, dataset, run)


DATASETS = st.builds(
    facts,
    arm=st.sampled_from(["piper", "so101", "franka"]),
    cameras=st.sampled_from([("left", "right", "wrist"), ("top", "hand"), ("a", "b")]),
    distance=st.sampled_from([0.3, 0.6, 2.0]),
    calibrated=st.booleans(),
    fps=st.sampled_from([10.0, 30.0]),
)
CHOICES = {
    "preset": ["nano", "small", "paper"],
    "scene": ["gaussians", "vggt", "images"],
    "fusion": ["early", "forcing"],
    "scene_size": [32, 96],
    "near": [0.1],
    "far": [4.0],
    "phase_shares": [[0, 0, 0, 1], [0, 1, 1, 1]],
    "head_only": [True, False],
    "fence": [FENCE],
    "gripper_frame": [True, False],
    "gripper_pose": [True, False],
    "relative_actions": [True, False],
    "wrist_camera": ["none"],
    "n_action_steps": [1, 8],
    "chunk_size": [16],
    "merge_target": [50],
    "policy_lr": [1e-5],
    "restyle": [False],
    "forcing_weight": [2.0],
    "muon": [True, False],
}
OPTIONS = st.lists(st.sampled_from([(name, value) for name in CHOICES for value in CHOICES[name]]), max_size=3).map(
    dict
)
MANY = settings(max_examples=60)


def attempt(function, *arguments, **options):
    """None if it is refused. A refusal names an option or a command, as its remedy."""
    try:
        return function(*arguments, **options)
    except ValueError as refusal:
        assert "--policy." in str(refusal) or "Remove" in str(refusal)
        return None


@st.composite
def specs(draw):
    spec = attempt(new, draw(DATASETS), **draw(OPTIONS))
    assume(spec is not None)
    return spec


def assert_used(spec, options):
    values = spec.values()
    for name, value in options.items():
        assert values[name] == value or name in spec.run.idle_options, name


@MANY
@given(DATASETS, OPTIONS)
def test_an_option_for_a_new_policy_is_used_or_refused(dataset, options):
    if spec := attempt(new, dataset, **options):
        assert_used(spec, options)


@MANY
@given(specs(), st.none() | DATASETS, OPTIONS, st.booleans())
def test_an_option_over_a_checkpoint_is_used_or_refused(saved, dataset, options, resumes):
    if spec := attempt(reopened, saved, dataset, options, RunContext(resumes=resumes), **options):
        assert_used(spec, options)


@given(specs(), st.none() | DATASETS, OPTIONS)
def test_a_changed_value_counts_whether_or_not_it_is_known_to_be_typed(saved, dataset, options):
    options = {name: value for name, value in options.items() if value != saved.values()[name]}
    assert attempt(reopened, saved, dataset, **options) == attempt(reopened, saved, dataset, options, **options)


@given(specs(), DATASETS, OPTIONS)
def test_it_changes_no_argument_and_always_gives_the_same(saved, dataset, options):
    arguments = (options_of(saved, **options), saved, dataset, RunContext(typed=frozenset(options)))
    before = deepcopy(arguments)
    assert attempt(resolve, *arguments) == attempt(resolve, *arguments)
    assert arguments == before


@given(specs())
def test_a_spec_is_frozen_and_survives_json(spec):
    assert type(spec).from_values(json.loads(json.dumps(spec.values()))) == replace(spec, run=type(spec.run)())
    with pytest.raises(FrozenInstanceError):
        spec.field.near = 1.0


@given(specs())
def test_a_spec_is_complete(spec):
    undecided = {name for name, value in spec.values().items() if value is None}
    assert undecided <= {"novel_camera", "state_unit", "forcing_layer", "wrist_projection"}
    assert len(spec.actions.state_range.low) == spec.action_space.input_dim


@given(DATASETS, OPTIONS)
def test_loading_and_resuming_change_nothing(dataset, options):
    saved = attempt(new, dataset, **options)
    assume(saved is not None)
    assert reopened(saved).values() == saved.values()
    assert reopened(saved, dataset, run=RunContext(resumes=True)).values() == saved.values()


def test_a_checkpoint_keeps_its_values_when_presets_and_constants_change(monkeypatch):
    saved = new()
    monkeypatch.setitem(CONSTANTS, "radii", (0.1, 0.2, 0.3, 0.4))
    monkeypatch.setitem(PRESETS["nano"], "merge_target", 7)
    assert (new().route.radii, new().tokens.merge_target) == ((0.1, 0.2, 0.3, 0.4), 7)
    for spec in (reopened(saved), reopened(saved, PIPER)):
        assert (spec.route, spec.tokens) == (saved.route, saved.tokens)


def test_the_defaults_for_a_calibrated_piper():
    spec = new()
    assert (spec.field_cameras, spec.tower_cameras, spec.cameras.novel_camera) == (
        ["left", "right"],
        ["wrist"],
        "wrist",
    )
    assert (spec.field.near, spec.field.far) == (0.24, 1.5)
    assert spec.bounds.fence == ((0.1, -0.35, 0.029), (0.6, 0.35, 0.3))
    assert spec.actions.relative_values == (True,) * 6 + (False,)
    assert spec.actions.action_range == spec.actions.state_range == Range((0.0,), (7.0,))  # the gripper's alone
    assert new(gripper_frame=False).actions.action_range == Range((-0.5,) * 6 + (0.0,), (0.5,) * 6 + (7.0,))


@pytest.mark.parametrize(
    ("changes", "run", "shares"),
    [
        ({}, RunContext(), (0, 0, 0.25, 0.75)),
        ({"head_only": True}, RunContext(), (0, 0, 0, 1)),
        ({}, RunContext(trains_adapters=True), (0, 0, 0, 1)),
        ({"phase_shares": [0, 1, 0, 1]}, RunContext(), (0, 1, 0, 1)),
    ],
)
def test_the_phases_of_fine_tuning(changes, run, shares):
    spec = reopened(new(), PIPER, run=run, **changes)
    assert (spec.run.purpose, spec.phase_shares) == (Purpose.FINE_TUNE, shares)


def test_what_one_fine_tuning_was_given_does_not_bind_the_next_unless_it_is_typed_again():
    tuned = reopened(new(), PIPER, head_only=True, fence=FENCE)
    untyped, typed = reopened(tuned, PIPER), reopened(tuned, PIPER, typed=["head_only", "fence"])
    assert (untyped.training.head_only, untyped.bounds.fence) == (False, new().bounds.fence)
    assert (typed.training.head_only, typed.values()["fence"]) == (True, FENCE)


@pytest.mark.parametrize(
    ("saved_options", "dataset", "fresh"),
    [
        ({}, facts("franka"), []),  # a move of the gripper means the same on any arm
        ({"gripper_frame": False}, facts("franka"), ["embed_proprio", "to_action"]),
        ({"scene": "images"}, facts(calibrated=False), ["embed_proprio", "to_action", "decoder"]),
    ],
)
def test_layers_start_afresh_only_where_their_meaning_changes(saved_options, dataset, fresh):
    saved = new(**saved_options)
    layers = " ".join(reopened(saved, dataset).run.fresh_layers)
    assert [name for name in ("embed_proprio", "to_action", "decoder") if name in layers] == fresh
    with_adapters = attempt(reopened, saved, dataset, run=RunContext(trains_adapters=True))
    assert (with_adapters is None) == bool(fresh)


def test_a_trained_field_gives_its_settings_and_keeps_them():
    field = resolve(FieldOptions(preset="nano", scene_size=32), None, PIPER, RunContext())
    run = RunContext(field=field)
    spec = new(run=run, field="me/field")
    assert (spec.field, spec.phase_shares) == (field.field, (0, 0, 0, 1))
    for options in ({"scene_size": 96}, {"feature_dim": 8}):
        with pytest.raises(ValueError, match="The field was trained with"):
            new(run=run, field="me/field", **options)
    with pytest.raises(ValueError, match="Fine-tune the field"):
        new(facts(distance=2.0), run, field="me/field")


@pytest.mark.parametrize(
    ("dataset", "run", "changes", "message"),
    [
        (None, RunContext(), {"tower_size": 32}, "actions would be wrong"),
        (None, RunContext(only_acts=True), {"policy_lr": 1.0}, "only acts"),
        (PIPER, RunContext(), {"head_width": 32}, "do not fit"),
        (PIPER, RunContext(), {"field": "me/field"}, "not both"),
        (PIPER, RunContext(), {"forcing_weight": 2.0}, "no effect"),
        (PIPER, RunContext(), {"head_only": True, "near": 0.2}, "field was trained with near"),
        (PIPER, RunContext(trains_adapters=True), {"phase_shares": [0, 0, 1, 1]}, "adapts the policy alone"),
        (PIPER, RunContext(resumes=True), {"policy_lr": 1.0}, "resumed run keeps"),
        (facts(fps=30.0), RunContext(resumes=True), {}, "same dataset"),
    ],
)
def test_what_cannot_be_honoured_is_refused(dataset, run, changes, message):
    with pytest.raises(ValueError, match=message):
        reopened(new(), dataset, run=run, **changes)


def test_options_for_a_field_are_named_where_there_is_none():
    spec = new(scene="images", scene_size=32, phase_shares=[1, 1, 1, 1], policy_lr=1e-5)
    assert set(spec.run.idle_options) == {"scene_size", "phase_shares"}


@pytest.mark.parametrize(("fps", "chunk_size", "executed"), [(5.0, 8, 4), (10.0, 8, 4), (30.0, 24, 12)])
def test_a_chunk_lasts_as_long_at_a_higher_rate(fps, chunk_size, executed):
    spec = new(facts(fps=fps))
    assert (spec.vla.chunk_size, spec.n_action_steps) == (chunk_size, executed)
    assert new(facts(fps=fps), chunk_size=3).n_action_steps == 3


def test_on_a_robot_a_saved_floor_rises_to_the_demonstrations_unless_it_is_typed_anew():
    spec = new()
    loose = replace(spec, bounds=replace(spec.bounds, fence=((0.1, -0.3, 0.01), (0.6, 0.3, 0.3)), floor_margin=0.02))
    robot = RunContext(on_robot=True)
    assert reopened(loose).bounds == loose.bounds
    assert reopened(loose, run=robot).bounds.fence[0] == pytest.approx((0.1, -0.3, 0.029))
    assert reopened(loose, run=robot, fence=FENCE).values()["fence"] == FENCE
    assert reopened(spec, run=robot).bounds == spec.bounds


def test_on_a_robot_a_checkpoint_that_knows_nothing_of_its_hand_is_slowed_at_the_fence():
    spec = new()
    earlier = replace(spec, bounds=replace(spec.bounds, hand_depths=None))
    state = torch.tensor([[0.0, 65, -55, 0, 62, 0, 70]])
    dive = state[:, None] + torch.tensor([0.0, 90, 0, 0, 0, 0, 0])
    fenced = reopened(earlier, run=RunContext(on_robot=True)).fence.enforce(dive, state)
    assert 1 < (fenced - state).abs().max() < 4
