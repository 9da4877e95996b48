"""Nothing moves on a wrong setup, a knock stops a run, and a bump is mended. Through the commands, on the CAN arm."""

import io
import json
import shutil
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import command
from piper_helpers import camera_flags, robot_flags
from scipy.spatial.transform import Rotation

from lerobot_vista import PiperEnvConfig, Rig
from lerobot_vista.arms.piper import FEATURE_NAMES, piper_arm
from lerobot_vista.data import keys
from lerobot_vista.envs.piper import PiperEnv
from lerobot_vista.piper.config_follower import VistaPiperConfig
from lerobot_vista.piper.emulator.camera import SimulatedCamera
from lerobot_vista.piper.emulator.config_camera import SimulatedCameraConfig
from lerobot_vista.rig.setup.check import Setup
from lerobot_vista.rig.setup.edges import small_gray
from lerobot_vista.rig.setup.looks import Look, load_references, save_references
from lerobot_vista.rig.setup.repair import repair_from_views
from lerobot_vista.rig.setup.sway import RATE, TOP_SPEED, plan_sway
from lerobot_vista.rig.setup.watch import Watch
from lerobot_vista.sim.cameras import tabletop_rig
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.world import HOME

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_signal_handlers")]

SIZE = 96
TASK = "Put the sponge on the plate."


def looks_of(world):
    state = dict(zip(FEATURE_NAMES, world.state.tolist(), strict=True))
    return {name: Look(small_gray(world.render(name)), state) for name in world.rig.cameras}


@pytest.fixture(scope="module")
def references():
    scene = Tabletop("place_sponge", SIZE)
    moments = []
    for seed in range(6):
        scene.reset(np.random.default_rng(seed))
        moments.append(looks_of(scene.world))
    scene.close()
    return {name: [looks[name] for looks in moments] for name in moments[0]}


@pytest.fixture
def rig(tmp_path, references):
    tabletop_rig(SIZE).save(tmp_path / "rig.json")
    save_references(tabletop_rig(SIZE), tmp_path / "rig.json", references)
    return tmp_path / "rig.json"


@pytest.fixture
def scene():
    scene = Tabletop("place_sponge", SIZE)
    scene.reset(np.random.default_rng(100))
    yield scene
    scene.close()


def bump(world, name, translation, degrees):
    camera = world.rig.cameras[name]
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    move[:3, 3] = translation
    world.move_camera(name, replace(camera, mount_from_camera=camera.mount_from_camera @ torch.from_numpy(move)))


def rollout(checkpoint, rig, *flags):
    policy = [f"--policy.path={checkpoint}", *([f"--policy.rig={rig}"] if rig else []), f"--task={TASK}"]
    quiet = ["--play_sounds=false", "--return_to_initial_position=false", "--duration=20"]
    command("lerobot-rollout", *robot_flags(SIZE, use_depth=False), *policy, "--fps=10", *quiet, *flags)


def evaluate(checkpoint, rig, output):
    policy = [f"--policy.path={checkpoint}", f"--policy.rig={rig}", f"--output_dir={output}", "--eval.n_episodes=1"]
    env = ["--env.type=vista_piper", f"--env.instruction={TASK}", "--env.fps=10", "--env.unattended=true"]
    command("lerobot-eval", *policy, *env, *camera_flags("env.robot", SIZE), "--eval.batch_size=1")


def check(rig, *flags):
    overlay = f"--overlay={rig.with_name('check.png')}"
    command("lerobot-vista", "check", *robot_flags(SIZE, use_depth=False), f"--rig={rig}", overlay, *flags)


def swap(looks):
    return looks | {"left": looks["right"], "right": looks["left"]}


@pytest.mark.parametrize("has_pictures", [True, False])
def test_each_wrong_setup_is_named_and_new_light_is_not(scene, references, has_pictures):
    setup, world = Setup(tabletop_rig(SIZE), references if has_pictures else {}), scene.world
    world.model.light_dir[0] = [0.5, -0.5, -0.7]
    world.model.light_ambient[0] = 0.15
    looks = looks_of(world)
    assert not setup.check(looks).faults
    assert "'left' and 'right' are swapped" in setup.check(swap(looks)).message
    taped = replace(looks["wrist"], gray=np.random.default_rng(0).normal(90, 2, (SIZE, SIZE)).astype(np.uint8))
    assert "'wrist' shows nothing" in setup.check(looks | {"wrist": taped}).message

    for name in ("right", "wrist"):
        camera = world.rig.cameras[name]
        bump(world, name, [0.01, 0, 0], [4, 6, 0])
        assert [name in fault.cameras for fault in setup.check(looks_of(world)).faults] == [True]
        world.move_camera(name, camera)
    world.model.body("link_1").pos[1] += 0.04
    world.reset(world.state)
    assert "base" in setup.check(looks_of(world)).message


def test_no_refused_rollout_or_evaluation_powers_the_arm(table, checkpoint, rig, tmp_path):
    with pytest.raises(ValueError, match="no rig was given"):
        rollout(checkpoint, None)
    content = json.loads(rig.read_text())
    for row in content["cameras"]["left"]["base_from_camera"][:3]:
        row[3] *= 1000
    (tmp_path / "mm.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match="units are wrong"):
        rollout(checkpoint, tmp_path / "mm.json")

    with table.lock:
        bump(table.world, "left", [0, 0, 0], [0, 2, 0])
    with pytest.raises(ValueError, match=r"'left' has moved.* by 2\.\d degrees"):
        rollout(checkpoint, rig)
    with pytest.raises(ValueError, match="'left' has moved"):
        evaluate(checkpoint, rig, tmp_path / "eval")
    assert not table.arm.enabled


def test_a_rig_for_another_piper_is_refused(table, tmp_path):
    Rig(tabletop_rig(SIZE).cameras, piper_arm("piper_l")).save(tmp_path / "rig.json")
    with pytest.raises(SystemExit, match="for a piper_l, and this arm is a piper"):
        check(tmp_path / "rig.json")


def test_a_knock_stops_a_rollout(table, checkpoint, rig, monkeypatch):
    ticks = []

    def stay(policy, batch):
        ticks.append(time.monotonic())
        if len(ticks) == 5:
            with table.lock:
                bump(table.world, "right", [0.01, 0, 0], [2, 0, 0])
        return batch[keys.STATE]

    monkeypatch.setattr("lerobot_vista.VistaVLAPolicy.select_action", stay)
    with pytest.raises(ValueError, match="'right' has moved"):
        rollout(checkpoint, rig)
    assert len(ticks) > 5 and table.arm.enabled and not table.arm.has_fallen


def test_the_watch_lets_a_hand_pass_and_learns_the_gripper_for_a_wrist_knock(scene):
    world = scene.world
    watch = Watch(Setup(tabletop_rig(SIZE), {}), looks_of(world))
    for second in range(6):
        world.reset(HOME + np.array([8, 3, -3, 0, 0, 10, 0]) * (second - 2))
        looks = looks_of(world)
        looks["left"].gray[:, 10 * second : 10 * second + 60] = 150
        assert watch.see(looks, second) is None
    bump(world, "wrist", [0, 0, 0], [5, 3, 0])
    assert watch.see(looks_of(world), 10.0) is None
    assert "'wrist' has moved" in watch.see(looks_of(world), 10.5)


def test_over_a_bare_table_a_far_move_is_refused_and_a_knock_stops_a_run(scene):
    world = scene.world
    world.model.tex_data[:] = 150
    moments = []
    for seed in range(5):
        scene.reset(np.random.default_rng(seed))
        moments.append(looks_of(world))
    now = moments.pop()
    setup = Setup(tabletop_rig(SIZE), {name: [looks[name] for looks in moments] for name in now})
    assert not setup.check(now).faults
    watch = Watch(setup, now)
    bump(world, "right", [0.01, 0, 0], [1, 3, 0])
    assert watch.see(looks_of(world), 0.0) is None
    assert "'right' has moved" in watch.see(looks_of(world), 0.5)
    bump(world, "right", [0.15, 0.1, 0], [0, 25, 20])
    assert [fault.cameras for fault in setup.check(looks_of(world)).faults] == [("right",)]


def test_a_bumped_wrist_camera_is_left_to_the_motion(scene, references):
    bump(scene.world, "wrist", [0.01, 0, 0], [4, 6, 0])
    rig = tabletop_rig(SIZE)
    repair = repair_from_views(rig, references, looks_of(scene.world))
    assert repair.doubtful == {"wrist"} and repair.rig is rig


def test_two_bumped_cameras_are_mended_without_motion(table, rig, tmp_path):
    with table.lock:
        bump(table.world, "left", [0.03, -0.03, 0.025], [6, -7, 3])
        bump(table.world, "right", [-0.04, 0, -0.03], [-5, 0, 8])
    with pytest.raises(SystemExit, match="No picture was kept"):
        check(rig, "--remember=true")
    before = rig.read_bytes()
    check(rig, f"--repair={tmp_path / 'new/rig.json'}")
    mended = Rig.load(tmp_path / "new/rig.json")
    for name, camera in table.world.rig.cameras.items():
        error = np.linalg.inv(camera.mount_from_camera.numpy()) @ mended.cameras[name].mount_from_camera.numpy()
        assert np.linalg.norm(error[:3, 3]) < 0.005
        assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 0.5
    assert load_references(mended, tmp_path / "new/rig.json").keys() == mended.cameras.keys()
    assert rig.read_bytes() == before and not table.arm.enabled


def test_a_repair_moves_the_arm_only_on_a_yes(table, rig, tmp_path, monkeypatch):
    with table.lock:
        table.world.model.tex_data[:] = 150  # a plain table
        table.world.close()
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n"))
    with pytest.raises(SystemExit, match="was not moved"):
        check(rig, f"--repair={tmp_path / 'new.json'}")
    assert not table.arm.enabled and not (tmp_path / "new.json").exists()


@pytest.mark.parametrize("start", [HOME, HOME + np.array([40, 20, 10, 0, -20, 0, 0])])
def test_the_sway_is_slow_stays_up_and_comes_back(scene, start):
    path = np.array([list(t.values()) for t in plan_sway(piper_arm(), dict(zip(FEATURE_NAMES, start, strict=True)))])
    assert RATE * abs(np.diff([start[:6], *path], axis=0)).max() <= TOP_SPEED
    np.testing.assert_allclose(path[-1], start[:6], atol=1e-6)
    places = []
    for joints in [start[:6], *path]:
        scene.world.reset(np.append(joints, 70))
        places.append(scene.world.data.site("gripper").xpos.copy())
    assert np.array(places)[:, 2].min() > min(places[0][2], 0.2) - 0.01
    assert 0.08 < np.linalg.norm(places - places[0], axis=1).max() < 0.17


def test_pictures_are_added_to_a_rig_but_never_inside_a_dataset(table, dataset, tmp_path):
    tabletop_rig(SIZE).save(tmp_path / "rig.json")
    check(tmp_path / "rig.json", "--remember=true")
    shutil.move(tmp_path / "rig.json", tmp_path / "renamed.json")
    kept = load_references(tabletop_rig(SIZE), tmp_path / "renamed.json")
    assert {name: len(looks) for name, looks in kept.items()} == {"left": 1, "right": 1, "wrist": 1}
    with pytest.raises(SystemExit, match="would be uploaded"):
        check(dataset / "rig.json", "--remember=true")
    assert not (dataset / "rig_pictures").exists()


def test_the_env_gives_depth_counts_from_one_and_scores_no_slow_trial(table, tmp_path, monkeypatch):
    robot = VistaPiperConfig(simulated=True, cameras={"left": SimulatedCameraConfig(view="left")})
    env = PiperEnv("sponge", PiperEnvConfig(robot=robot, fps=10, unattended=True), 2, tmp_path / "trials.jsonl")
    observation, _ = env.reset(seed=0)
    assert env.observation_space["observation.images.left_depth"].contains(observation[keys.depth("left")])
    assert 400 < np.median(observation[keys.depth("left")]) < 1000
    assert [env.step(observation["agent_pos"])[2] for _ in range(2)] == [False, True]

    observation, _ = env.reset(seed=0)
    read = SimulatedCamera.read
    monkeypatch.setattr(SimulatedCamera, "read", lambda camera: (time.sleep(1.2), read(camera))[1])
    with pytest.raises(ValueError, match=r"Trial 2 ran at 0\.\d Hz"):
        for _ in range(2):
            env.step(observation["agent_pos"])
    env.close()
    trials = [json.loads(line) for line in (tmp_path / "trials.jsonl").read_text().splitlines()]
    assert [(trial["trial"], trial["success"]) for trial in trials] == [(1, False), (2, None)]
