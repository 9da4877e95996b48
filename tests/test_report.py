"""`lerobot-vista report`, on recordings whose faults are known."""

import json
import re
import shutil
from dataclasses import astuple, replace
from types import SimpleNamespace

import draccus
import numpy as np
import pandas as pd
import pytest
import torch
from dataset_helpers import SO_NAMES, camera, joints, picture, record
from helpers import TINY_VLA, command, observation, random_pose, train
from lerobot.configs.default import DatasetConfig
from lerobot.configs.train import TrainPipelineConfig
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.factory import make_train_eval_datasets
from scipy.spatial.transform import Rotation

from lerobot_vista import Rig, VistaFieldConfig
from lerobot_vista.arms import find_arms
from lerobot_vista.arms.piper import FEATURE_NAMES, piper_arm
from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.data import keys
from lerobot_vista.data.columns import open_dataset
from lerobot_vista.data.provenance import Provenance
from lerobot_vista.geometry import Cameras, Views
from lerobot_vista.geometry.cameras import centered_intrinsics
from lerobot_vista.geometry.resample import undistort
from lerobot_vista.geometry.transforms import look_at
from lerobot_vista.tools.bench.workloads import made_up_dataset
from lerobot_vista.tools.report import health, make_report, write_report
from lerobot_vista.tools.report.accuracy import measure_accuracy
from lerobot_vista.tools.report.depth import Sample, measure_depth
from lerobot_vista.tools.report.held_out import Split, choose_split
from lerobot_vista.tools.report.motion import Motion
from lerobot_vista.tools.report.pictures import distorted_pixels, draw_coverage
from lerobot_vista.tools.report.plans import Plans
from lerobot_vista.tools.report.verdict import judge

pytestmark = pytest.mark.slow

FPS = 30
HOME = np.array([0, 60, -60, 0, 40, 0, 30])
HOSTILE_TASK = "<script>alert(1)</script> {{ 7 * 7 }} $x^$"
HELD_OUT = Split([0], [1], "held_out", "")


def sweep(seconds):
    """A Piper's states, as its base turns at 30 degrees a second from time 0."""
    return HOME + 30 * np.clip(seconds, 0, None)[:, None] * np.eye(7)[0]


def motion_of(states, actions, names=FEATURE_NAMES, arms=None, timestamps=None, episodes=1):
    length = len(states) // episodes
    times = np.arange(len(states)) / FPS if timestamps is None else timestamps
    values = {keys.STATE: states, keys.ACTIONS: actions, "timestamp": times[:, None]}
    columns = SimpleNamespace(
        meta=SimpleNamespace(fps=FPS),
        get=lambda key: torch.tensor(values[key]),
        names=lambda _: list(names),
        episode_rows=lambda: {index: slice(index * length, (index + 1) * length) for index in range(episodes)},
    )
    return Motion.of(columns, {"arm": piper_arm()} if arms is None else arms)


def plans_of(motion, share):
    """Plans that make this share of each demonstrated move."""
    chunks = {}
    for frame, state in enumerate(motion.states):
        demonstrated = motion.actions[torch.arange(frame, frame + 4).clamp(max=len(motion.states) - 1)]
        chunks[frame] = state + share * (demonstrated - state)
    return Plans(chunks, {})


def health_of(motion):
    parts = (find(motion, [0]) for find in (health.find_pauses, health.find_lag, health.find_lost_frames))
    return health.Health(1, len(motion.states), *parts, {}, health.find_coverage(motion, [0], []))


@pytest.fixture(scope="module")
def late_start():
    """One second of stillness and two of motion, with the state three frames behind the action."""
    seconds = np.arange(3 * FPS) / FPS - 1
    return motion_of(sweep(seconds), sweep(seconds + 3 / FPS))


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Four episodes of an unknown arm. Camera 'slow' runs at half the rate, and 'frozen' has stopped."""
    root, rng = tmp_path_factory.mktemp("videos") / "dataset", np.random.default_rng(0)
    features = joints(["swing", "<b>lift</b>"])
    features |= {keys.image(name): picture(dtype="video", size=(64, 64)) for name in ("good", "slow", "frozen")}
    dataset = LeRobotDataset.create("test/sponge", FPS, features, root, "unheard_of")

    def image(frame):
        pixels = rng.normal(100, 2, (64, 64, 3))
        pixels[20:40, 3 * frame : 3 * frame + 16] = 220
        return pixels.astype(np.uint8)

    for task in (HOSTILE_TASK, "Lift it.", HOSTILE_TASK, "Lift it."):
        images = [image(frame) for frame in range(14)]
        for frame in range(14):
            state, action = (np.float32([time**1.3, time]) for time in (frame, frame + 1))
            shown = {"good": images[frame], "slow": images[frame // 2 * 2], "frozen": images[0]}
            pictures = {keys.image(name): pixels for name, pixels in shown.items()}
            dataset.add_frame({keys.STATE: state, keys.ACTIONS: action, keys.TASK: task, **pictures})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return root


def test_the_command_writes_one_page_and_says_that_nothing_is_held_out(checkpoint, dataset, tmp_path, capsys):
    flags = [f"--checkpoint={checkpoint}", "--repo_id=test/sponge", f"--root={dataset}", f"--output_dir={tmp_path}"]
    command("lerobot-vista", "report", *flags, "--frames=2", "--episodes=[0]")
    page, report = (tmp_path / "report.html").read_text(), json.loads((tmp_path / "report.json").read_text())
    assert "No episode is held out" in page and "No episode is held out" in capsys.readouterr().out
    assert [link[:11] for link in re.findall(r'(?:src|href)="([^"]*)', page)] == 4 * ["data:image/"]
    assert [error["camera"] for error in report["depth"]] == ["left", "right"]
    assert all(error["near_gripper_mm"] > 0 for error in report["depth"])
    dependence = report["accuracy"]["dependence"]
    assert list(dependence) == ["tokens", "pictures", "instruction"]
    assert all(entry["change"] > 0 for entry in dependence.values())

    # The same error, from one frame at a time as a robot gives it.
    policy, preprocess, postprocess = open_checkpoint(checkpoint)
    recorded = LeRobotDataset("test/sponge", dataset)
    length, errors = recorded.meta.episodes[0]["length"], []
    for frame in (length // 4, 3 * length // 4):
        planned = postprocess(policy.predict_action_chunk(preprocess(observation(dataset, frame))))[0, 2]
        poses = piper_arm().base_from_gripper(torch.stack([planned, recorded[frame + 2][keys.ACTIONS]]), FEATURE_NAMES)
        errors.append(1000 * torch.dist(*poses[:, :3, 3]).item())
    found = report["accuracy"]["overall"]["all_frames"]["policy_by_step"][2]
    assert found == pytest.approx(np.mean(errors), abs=0.5)


def test_a_rig_stands_in_for_calibration_columns(checkpoint, dataset, plain_dataset):
    options = {"frames": 2, "episodes": [1]}
    expected, _ = make_report(str(checkpoint), "test/sponge", dataset, **options)
    found, figures = make_report(str(checkpoint), "test/sponge", plain_dataset, rig=dataset / "rig.json", **options)
    assert found.accuracy.overall.all_frames.policy == pytest.approx(expected.accuracy.overall.all_frames.policy, 0.02)
    assert {"paths", "field"} <= figures.keys()
    assert np.isnan(found.depth[0].all_pixels_mm)
    assert found.depth[0].at_flange_mm == pytest.approx(expected.depth[0].at_flange_mm, abs=1)
    with pytest.raises(ValueError, match=r"\['left', 'right'\].* --rig="):
        make_report(str(checkpoint), "test/sponge", plain_dataset)
    with pytest.raises(FileNotFoundError, match="checkpoints/last/pretrained_model"):
        make_report(str(checkpoint.parent), "test/sponge", dataset)


def test_an_image_policy_of_an_unknown_arm_with_faulty_cameras(videos, checkpoint, tmp_path):
    cameras = ["--policy.scene=images", "--policy.scene_cameras=[good]", "--policy.wrist_camera=none"]
    trained = train(videos, tmp_path / "run", *TINY_VLA, *cameras, "--steps=1", "--dataset.exclude_episodes=[2]")
    report, figures = make_report(str(trained), "test/sponge", videos, frames=4)
    assert (report.split.status, report.split.episodes) == ("held_out", [2])
    assert [errors.name for errors in report.accuracy.measures] == ["swing", "<b>lift</b>"]
    assert list(report.accuracy.dependence) == ["pictures", "instruction"]

    repeats = report.health.repeats
    assert repeats["good"].pairs and not repeats["good"].repeated and not repeats["frozen"].pairs
    assert repeats["slow"].repeated / repeats["slow"].pairs == pytest.approx(0.5, abs=0.11)
    assert re.findall(r"Camera '(\w+)'", " ".join(report.verdict.warnings)) == ["slow", "frozen"]

    write_report(report, figures, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "<b>" not in page and "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in page
    with pytest.raises(ValueError, match=r"lacks episode 9\. Choose from 0 to 3"):
        make_report(str(trained), "test/sponge", videos, episodes=[0, 9])
    with pytest.raises(ValueError, match="acts at 10 Hz"):
        make_report(str(checkpoint), "test/sponge", videos)

    # An episode that was excluded because it is broken does not count as held out.
    file = next(shutil.copytree(videos, tmp_path / "broken").glob("data/*/*.parquet"))
    frames = pd.read_parquet(file)
    frames.at[30, keys.ACTIONS] = np.float32([np.nan, 0])
    frames.to_parquet(file)
    report, _ = make_report(str(trained), "test/sponge", tmp_path / "broken", frames=2)
    assert (report.unusable_episodes, report.split.status, report.split.episodes) == ([2], "trained", [0, 1, 3])


def test_both_arms_of_an_attached_dataset_get_errors_and_paths(tmp_path):
    names = [f"{side}_{name}" for side in ("left", "right") for name in SO_NAMES]
    root = record(tmp_path / "plain", joints(names) | {keys.image("top"): picture()})
    above = replace(camera(), mount_from_camera=look_at((0, 0.1, 2), (0, 0, 0), (1, 0, 0)))
    Rig({"top": above}, find_arms("so101", None, names)).save(tmp_path / "rig.json")
    flags = [f"--root={root}", f"--rig={tmp_path / 'rig.json'}", f"--output_root={tmp_path / 'attached'}"]
    command("lerobot-vista", "attach", "--repo_id=test/sponge", *flags)
    trained = train(tmp_path / "attached", tmp_path / "run", *TINY_VLA, "--policy.scene=images", "--steps=1")

    report, figures = make_report(str(trained), "test/sponge", tmp_path / "attached", frames=2)
    positions = [errors.name for errors in report.accuracy.measures if errors.unit == "mm"]
    assert positions == ["Gripper (left) position", "Gripper (right) position"]
    lines = figures["paths"].axes[0].lines
    assert len(lines) == 2 * 2 + 1 and all(np.isfinite(line.get_xydata()).all() for line in lines)


def run_on(folder, root, parent=None, episodes_then=4, **options):
    """A checkpoint's configs, and the episodes that LeRobot trains on with it."""
    config = TrainPipelineConfig(DatasetConfig("test/sponge", root=str(root), **options), policy=VistaFieldConfig())
    saved = draccus.encode(config)
    saved["policy"]["pretrained_path"] = parent and str(parent)
    folder.mkdir()
    (folder / "train_config.json").write_text(json.dumps(saved))
    provenance = Provenance(dataset_episodes=episodes_then, dataset_frames=14 * episodes_then)
    field = VistaFieldConfig(preset="nano", device="cpu")
    field.change_sources(facts=replace(made_up_dataset(["left"]), provenance=provenance))
    field.save_pretrained(folder)
    return sorted(make_train_eval_datasets(config)[0].episodes or range(4))


@pytest.mark.parametrize(
    "options",
    [
        {"episodes": [3, 0]},
        {"eval_split": 0.1},
        {"episodes": [2, 3, 0, 1], "exclude_episodes": [1], "eval_split": 0.5},
    ],
    ids=str,
)
def test_the_held_out_episodes_are_those_that_lerobot_did_not_train_on(videos, tmp_path, options):
    trained = run_on(tmp_path / "run", videos, **options)
    split = choose_split(str(tmp_path / "run"), open_dataset("test/sponge", videos).meta, range(4), None)
    assert (split.status, split.trained, split.episodes) == ("held_out", trained, sorted({0, 1, 2, 3} - {*trained}))


def test_what_is_held_out_after_fine_tuning_or_more_recording_or_cannot_be_known(videos, dataset, tmp_path):
    meta = open_dataset("test/sponge", videos).meta

    def split(name, chosen=None, meta=meta):
        return choose_split(str(tmp_path / name), meta, range(meta.total_episodes), chosen)

    run_on(tmp_path / "early", videos, episodes_then=2)
    run_on(tmp_path / "tuned", videos, parent=tmp_path / "early", episodes=[3])
    assert split("early").episodes == [2, 3]
    assert split("tuned").episodes == [2]
    assert split("tuned", [0, 2]).status == "trained"
    assert split("early", meta=open_dataset("test/sponge", dataset).meta).status == "unknown"
    assert (
        split("early", meta=open_dataset("other/name", shutil.copytree(videos, tmp_path / "copy")).meta).trained is None
    )
    (tmp_path / "early/train_config.json").unlink()
    assert "cannot be known" in split("early").note
    assert "fine-tuned from" in split("tuned").note


def test_holding_still_is_off_by_the_arc_that_the_gripper_travels(late_start):
    position, rotation, _ = measure_accuracy(plans_of(late_start, 1.0), late_start).measures
    radius = piper_arm().base_from_gripper(torch.tensor(HOME).double(), FEATURE_NAMES)[:2, 3].norm().item()
    degrees = np.arange(3, 7)
    moving = slice(FPS, None)
    steady = motion_of(late_start.states[moving].numpy(), late_start.actions[moving].numpy())
    steady_position, steady_rotation, _ = measure_accuracy(plans_of(steady, 1.0), steady).measures

    chords = 2000 * radius * np.sin(np.radians(degrees) / 2)
    assert steady_position.all_frames.baseline_by_step == pytest.approx(chords, rel=1e-3)
    assert steady_rotation.all_frames.baseline_by_step == pytest.approx(degrees, rel=1e-3)
    assert position.all_frames.policy < 0.01 and rotation.all_frames.policy < 0.01
    assert position.moving_frames.baseline > 1.25 * position.all_frames.baseline


@pytest.mark.parametrize(("share", "grade"), [(0.9, "good"), (0.3, "weak"), (0.0, "bad"), (-1.0, "bad")])
def test_the_verdict_follows_the_share_of_each_move_that_is_made(late_start, share, grade):
    accuracy, found = measure_accuracy(plans_of(late_start, share), late_start), health_of(late_start)
    verdict = judge(HELD_OUT, accuracy, [], found, 1)
    assert verdict.grade == grade
    assert accuracy.travel == pytest.approx(abs(share), abs=0.01)
    assert any("may stall" in warning for warning in verdict.warnings) == (abs(share) < 0.5)
    assert any("may never start" in warning for warning in verdict.warnings)
    assert not any("may never start" in warning for warning in judge(HELD_OUT, accuracy, [], found, 1, True).warnings)
    for status in ("trained", "unknown"):
        assert judge(replace(HELD_OUT, status=status), accuracy, [], found, 1).grade != "good"


def test_each_of_two_arms_has_its_own_error(late_start):
    names = [f"{side}_{name}" for side in ("left", "right") for name in FEATURE_NAMES]
    still = np.tile(HOME, (3 * FPS, 1))
    states, actions = (np.hstack([still, values]) for values in (late_start.states, late_start.actions))
    motion = motion_of(states, actions, names, find_arms("piper:degrees", None, names))
    errors = {errors.name: errors.all_frames for errors in measure_accuracy(plans_of(motion, 0.5), motion).measures}
    assert errors["Gripper (left) position"].policy == 0
    assert errors["Gripper (right) position"].policy == pytest.approx(
        errors["Gripper (right) position"].baseline / 2, 0.01
    )
    assert draw_coverage(motion, [0], []).axes


def test_velocities_are_compared_in_their_own_units(late_start):
    velocities = np.gradient(late_start.states.numpy(), axis=0) * FPS
    motion = motion_of(late_start.states.numpy(), velocities)
    accuracy = measure_accuracy(plans_of(motion, 1.0), motion)
    assert accuracy.baseline == "a linear fit to the state"
    assert [errors.name for errors in accuracy.measures] == list(FEATURE_NAMES)
    assert health.find_lag(motion, [0]) is None


def test_targets_in_another_order_and_unit_get_no_easier_baseline(late_start):
    states = late_start.states.numpy()[FPS:]
    motion = motion_of(states, np.radians(states[:, ::-1]), names=[], arms={})
    chunks = {frame: action.expand(4, -1) for frame, action in enumerate(motion.actions)}  # it only holds still
    errors = measure_accuracy(Plans(chunks, {}), motion).overall.all_frames
    assert errors.baseline == pytest.approx(errors.policy, rel=0.01)


@pytest.mark.parametrize("arms", [None, {}], ids=["a Piper", "an unknown arm"])
@pytest.mark.parametrize("lag", [0.0, 0.05, 0.22])
def test_lag_is_found_despite_noise_and_a_steady_offset(arms, lag):
    rng, seconds = np.random.default_rng(0), np.arange(4 * FPS)[:, None] / FPS
    rates = rng.uniform(1, 3, 7)
    states = HOME + 20 * np.sin(rates * (seconds - lag)) + 1.5 + rng.normal(0, 0.05, (len(seconds), 7))
    motion = motion_of(states, HOME + 20 * np.sin(rates * seconds), arms=arms)
    assert health.find_lag(motion, [0]) == pytest.approx(lag, abs=0.011)
    assert astuple(health.find_lost_frames(motion, [0]))[:3] == (0, 0, 0)


@pytest.mark.parametrize("arms", [None, {}], ids=["a Piper", "an unknown arm"])
def test_pauses_are_timed(arms):
    seconds = np.arange(6 * FPS) / FPS
    states = sweep(np.interp(seconds, [0, 1, 2, 4, 6], [0, 0, 1, 1, 3]))
    pauses = health.find_pauses(motion_of(states, states, arms=arms), [0])
    assert (pauses.share, pauses.opening_s, pauses.longest_s) == pytest.approx((0.5, 1, 2), abs=0.08)


def test_dropped_frames_and_repeated_readings_are_counted():
    seconds = np.delete(np.arange(2 * FPS), [10, 20, 21]) / FPS
    states = sweep(seconds)
    assert astuple(health.find_lost_frames(motion_of(states, states, timestamps=seconds), [0]))[:3] == (3, 2, 0)
    states[40] = states[39]
    assert health.find_lost_frames(motion_of(states, states), [0]).repeated_states == 1


def test_joints_that_are_read_at_a_third_of_the_frame_rate_are_noticed(late_start):
    held = late_start.states.numpy()[::3].repeat(3, 0)
    motion = motion_of(held, late_start.actions.numpy())
    lost = health.find_lost_frames(motion, [0])
    assert lost.repeated_states / lost.moving == pytest.approx(2 / 3, abs=0.02) and not lost.state_jumps
    assert any(
        "repeat the last joint reading" in text for text in judge(HELD_OUT, None, [], health_of(motion), 1).warnings
    )


@pytest.mark.parametrize("arms", [None, {}], ids=["a Piper", "an unknown arm"])
def test_frames_beyond_the_trained_area_are_unfamiliar(arms):
    states = sweep(np.concatenate([np.linspace(0, 2, 200), np.linspace(0, 4, 200)]))
    motion = motion_of(states, states, arms=arms, episodes=2)
    assert health.find_coverage(motion, [1], [0]).unfamiliar_share == pytest.approx(0.48, abs=0.04)
    assert health.find_coverage(motion, [0], [1]).unfamiliar_share == 0


def test_a_path_is_drawn_where_the_distorted_picture_shows_it():
    size, distortion = (120, 160), torch.tensor([-0.3, 0.0, 0.01, -0.01, 0.0])
    lens = Cameras(centered_intrinsics(size, 120).float(), random_pose(0).float(), size)
    points = lens.unproject(torch.full(size, 0.7)).view(*size, 3)[10::20, 10::20]
    # Undistorting a picture of each pixel's own coordinates shows where each point was recorded.
    coordinates = torch.stack(torch.meshgrid(torch.arange(160.0), torch.arange(120.0), indexing="xy"))
    expected = undistort(coordinates[None], lens[None], distortion[None])[0].permute(1, 2, 0)[10::20, 10::20]
    np.testing.assert_allclose(distorted_pixels(points, lens, distortion), expected, atol=0.01)

    behind_and_folded = torch.tensor([[0, 0, -1.0], [1.7, 0, 1]])
    rotation = Rotation.from_matrix(lens.base_from_camera[:3, :3])
    hidden = torch.tensor(rotation.apply(behind_and_folded.numpy())) + lens.positions
    assert np.isnan(distorted_pixels(hidden, lens, distortion)).all()


def test_depth_error_skips_holes_and_singles_out_the_gripper():
    size = (20, 20)
    cameras = Cameras(centered_intrinsics(size, 20).float().expand(1, 2, 3, 3), torch.eye(4).expand(1, 2, 4, 4), size)
    measured, estimated = torch.ones(1, 2, *size), torch.full((1, 2, *size), 1.01)
    measured[0, 0, :6], measured[0, 1], estimated[..., 7:13, 7:13] = 0, 0, 1.05
    policy = SimpleNamespace(
        spec=SimpleNamespace(field_cameras=["with", "without"], field=SimpleNamespace(near=0.3, far=2.0)),
        field=SimpleNamespace(encoder=lambda _: SimpleNamespace(depth=estimated)),
    )
    views, grippers = Views(torch.zeros(1, 2, 3, *size), cameras, measured), torch.tensor([[0, 0, 1.0]])
    flanges = torch.tensor([[0.3, 0, 0.9], [5, 0, 1]])  # the second is out of view
    errors = [astuple(error)[1:] for error in measure_depth(policy, [Sample(views, grippers, flanges)])]
    np.testing.assert_allclose(errors, [[10, 50, 110], [np.nan, np.nan, 110]], atol=0.1)
    assert np.isnan(astuple(measure_depth(policy, [Sample(views)])[0])[2:]).all()
