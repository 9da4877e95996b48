"""The guide's commands, through AgileX's SDK and the simulated arm."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from itertools import repeat

import numpy as np
import pytest
import torch
import yaml
from helpers import BIN, ROOT, TINY_VLA, command, saved_spec, train
from lerobot.datasets import LeRobotDataset
from lerobot.rollout.strategies.dagger import DAggerStrategy
from PIL import Image
from piper_helpers import LEADER, camera_flags, later, robot_flags, witnessed
from plyfile import PlyData

from lerobot_vista import Rig
from lerobot_vista.arms.piper import FEATURE_NAMES
from lerobot_vista.piper import frames
from lerobot_vista.piper.emulator.table import simulated_table
from lerobot_vista.sim.cameras import tabletop_rig

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_signal_handlers")]

DAGGER_KEYS = "lerobot.rollout.strategies.dagger.create_key_listener"
ENV = ["--env.type=vista_piper", "--env.instruction=Put the sponge on the plate.", "--env.episode_s=0.5"]


def record(root, size=48, episodes=2):
    dataset = [
        "--dataset.repo_id=test/sponge",
        f"--dataset.root={root}",
        "--dataset.fps=10",
        "--dataset.push_to_hub=false",
    ]
    times = [f"--dataset.num_episodes={episodes}", "--dataset.episode_time_s=1", "--dataset.reset_time_s=0.1"]
    task = ["--dataset.single_task=Put the sponge on the plate.", "--dataset.video=false", "--play_sounds=false"]
    command("lerobot-record", *robot_flags(size), *LEADER, *dataset, *times, *task)


def rollout(checkpoint, rig, *flags, size=48):
    policy = [f"--policy.path={checkpoint}", f"--policy.rig={rig}", "--task=Put the sponge on the plate."]
    command("lerobot-rollout", *robot_flags(size), *policy, "--fps=10", "--play_sounds=false", *flags)


def correct(checkpoint, rig, root, monkeypatch, size):
    """An operator pauses the policy, waits, and turns the base of a leader that stands far from the arm."""
    table, dagger = simulated_table(), {}
    far_away = np.array([-60.0, 20, -20, 30, 10, 50, -5])
    table.leader_moves = repeat(far_away)
    monkeypatch.setattr(DAGGER_KEYS, lambda press, **_: dagger.update(press=press))

    def operate():
        yield from range(3)
        dagger["press"]("space")
        yield from range(3)
        dagger["press"]("tab")
        yield from range(4)
        for turn in (3, 6, 9, 12):
            with table.lock:
                table.leader_moves = repeat(far_away + np.array([turn, 0, 0, 0, 0, 0, 0]))
            time.sleep(0.2)
            yield
        yield from range(2)
        dagger["press"]("tab")
        yield from repeat(None)

    ticks, tick = operate(), DAggerStrategy._tick
    monkeypatch.setattr(DAggerStrategy, "_tick", lambda *given, **named: (next(ticks), tick(*given, **named)))
    dataset = ["--dataset.repo_id=test/rollout_sponge", f"--dataset.root={root}", "--dataset.fps=10"]
    dataset += ["--dataset.num_episodes=1", "--dataset.video=false", "--dataset.push_to_hub=false"]
    strategy = ["--strategy.type=dagger", *LEADER, "--return_to_initial_position=false"]
    rollout(checkpoint, rig, *strategy, *dataset, size=size)
    assert (root / "rig.json").read_text() == rig.read_text()


def evaluate(checkpoint, rig, output, *flags, size=48):
    policy = [f"--policy.path={checkpoint}", f"--policy.rig={rig}", f"--output_dir={output}", "--eval.n_episodes=2"]
    command(
        "lerobot-eval", *policy, *ENV, *camera_flags("env.robot", size), "--env.fps=10", "--eval.batch_size=1", *flags
    )
    return json.loads((output / "eval_info.json").read_text())


@pytest.fixture
def keyboard(monkeypatch):
    """Gives a function that types on standard input."""
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w", buffering=1) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield keys.write


def test_calibrate_check_record_train_correct_train_again_and_evaluate(table, tmp_path, monkeypatch):
    rig, size = tmp_path / "rig.json", 480
    command("lerobot-vista", "calibrate", *robot_flags(size, use_depth=False), *LEADER, f"--rig={rig}", "--count=10")
    for name, camera in Rig.load(rig).cameras.items():
        torch.testing.assert_close(
            camera.mount_from_camera, tabletop_rig(size).cameras[name].mount_from_camera, atol=0.01, rtol=0
        )

    table.close()  # as between two commands
    command("lerobot-vista", "check", *robot_flags(size), f"--rig={rig}", f"--overlay={tmp_path / 'check.png'}")
    record(tmp_path / "recorded", size)
    first = train(tmp_path / "recorded", tmp_path / "first", *TINY_VLA, f"--policy.rig={rig}", "--steps=4")

    correct(first, rig, tmp_path / "corrected", monkeypatch, size)
    both = f"{tmp_path / 'recorded'},{tmp_path / 'corrected'}"
    checkpoint = train(both, tmp_path / "second", f"--policy.path={first}", f"--policy.rig={rig}", "--steps=2")
    assert saved_spec(checkpoint).provenance.episodes == 3
    correction = LeRobotDataset("a/b", next(tmp_path.glob("recorded_joined_*")), episodes=[2]).hf_dataset
    states, actions = (torch.stack(list(correction[key])) for key in ("observation.state", "action"))
    assert (actions[0] - states[0])[:6].abs().max() < 3  # the arm was not dragged to the leader,
    assert actions[1, 0] > actions[0, 0]  # the wait for the operator is left out,
    assert actions[-1, 0] - actions[0, 0] == pytest.approx(12, abs=0.1)  # and it turned as the leader did
    assert states[-1, 0] - states[0, 0] > 3
    assert (actions[:, 6] == actions[0, 6]).all()

    assert (
        evaluate(checkpoint, rig, tmp_path / "eval", "--env.unattended=true", size=size)["overall"]["n_episodes"] == 2
    )
    simulated_table().close()


def test_teleoperating_and_replaying_move_the_arm(table, dataset):
    with witnessed(table) as poses:
        command("lerobot-teleoperate", *robot_flags(views=()), *LEADER, "--teleop_time_s=1")
    assert abs(poses[-1] - poses[0]).max() > 10
    with witnessed(table) as poses:
        command(
            "lerobot-replay",
            *robot_flags(views=()),
            "--dataset.repo_id=a/b",
            f"--dataset.root={dataset}",
            "--dataset.episode=0",
            "--play_sounds=false",
        )
    episode = LeRobotDataset("a/b", dataset, episodes=[0])
    np.testing.assert_allclose(poses[-1], episode[len(episode) - 1]["action"][:6], atol=10)


def test_episodes_recorded_before_feedback_is_lost_still_open_and_take_a_rig(table, dataset, tmp_path, monkeypatch):
    save = LeRobotDataset.save_episode
    monkeypatch.setattr(
        LeRobotDataset, "save_episode", lambda d: (save(d), table.arm.dropped_frames.update(frames.JOINTS))
    )
    with witnessed(table), pytest.raises(ConnectionError, match="Feedback from the arm stopped"):
        record(tmp_path / "recorded")
    assert LeRobotDataset("a/b", tmp_path / "recorded").num_episodes == 1

    files = {path: path.read_bytes() for path in (tmp_path / "recorded").rglob("*") if path.is_file()}
    flags = ["attach", "--repo_id=a/b", f"--root={tmp_path / 'recorded'}", f"--output_root={tmp_path / 'copy'}"]
    tabletop_rig(64).save(tmp_path / "other.json")
    with pytest.raises(SystemExit, match="calibrated at 64x64"):
        command("lerobot-vista", *flags, f"--rig={tmp_path / 'other.json'}")
    command("lerobot-vista", *flags, f"--rig={dataset / 'rig.json'}")
    with pytest.raises(SystemExit, match="exists"):
        command("lerobot-vista", *flags, f"--rig={dataset / 'rig.json'}")
    assert files == {path: path.read_bytes() for path in (tmp_path / "recorded").rglob("*") if path.is_file()}
    frame = LeRobotDataset("a/b", tmp_path / "copy")[5]
    expected = tabletop_rig(48).base_from_camera("wrist", frame["observation.state"], FEATURE_NAMES)
    torch.testing.assert_close(frame["observation.base_from_camera.wrist"], expected.flatten())


@pytest.mark.parametrize("stop", ["ctrl-c", "policy error"])
def test_rollout_does_not_sweep_the_arm_home_after_a_stop(table, checkpoint, dataset, monkeypatch, capfd, stop):
    start, stopped = table.world.state[0], []

    def turn(policy, batch):
        if table.world.state[0] > start + 15 and not stopped:
            stopped.append(table.world.state[0])
            if stop == "policy error":
                raise RuntimeError("out of memory")
            later(0.02, lambda: os.kill(os.getpid(), signal.SIGINT))
        return batch["observation.state"] + torch.tensor([3.0, 0, 0, 0, 0, 0, 0])

    monkeypatch.setattr("lerobot_vista.VistaVLAPolicy.select_action", turn)
    with witnessed(table) as poses, nullcontext() if stop == "ctrl-c" else pytest.raises(RuntimeError, match="memory"):
        rollout(checkpoint, dataset / "rig.json")
    assert table.arm.enabled
    assert -1 < poses[-1][0] - stopped[0] < 10
    assert {"ctrl-c": "Ctrl-C was pressed", "policy error": "an error is being handled"}[stop] in capfd.readouterr().err


def test_a_rollout_that_runs_out_returns_slowly_with_its_gripper_shut(table, checkpoint, dataset, monkeypatch):
    start = table.world.state
    goal = torch.tensor([[start[0] + 15, *start[1:6], 0]])
    monkeypatch.setattr("lerobot_vista.VistaVLAPolicy.select_action", lambda *_: goal)
    with witnessed(table) as poses:
        rollout(checkpoint, dataset / "rig.json", "--duration=3")  # the first tick checks the setup and enables
    turns = np.array(poses)[:, 0] - start[0]
    assert turns.max() > 5 and abs(turns[-1]) < 2
    assert table.world.state[6] < 20


def test_a_policy_never_shares_the_bus_with_a_leader(table, checkpoint, dataset):
    with pytest.raises(ValueError, match="cannot share the arm's bus"):
        rollout(checkpoint, dataset / "rig.json", "--robot.leader_on_bus=true")


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--env.fps=30", "trained at 10 Hz.*--env.fps=10"), ("--eval.batch_size=2", "cannot share one arm")],
)
def test_a_wrong_rate_or_several_envs_never_reach_the_arm(table, checkpoint, dataset, tmp_path, flag, message):
    with pytest.raises(ValueError, match=message):
        evaluate(checkpoint, dataset / "rig.json", tmp_path, flag)
    with pytest.raises(ValueError, match=r"trained at 10 Hz.*--fps=10"):
        rollout(checkpoint, dataset / "rig.json", "--fps=30")
    assert not table.arm.enabled


def test_a_policy_from_another_plugins_dataset_never_reaches_the_arm(table, plain_dataset, dataset, tmp_path):
    info = shutil.copytree(plain_dataset, tmp_path / "data") / "meta/info.json"
    info.write_text(info.read_text().replace("joint_", "joint"))
    checkpoint = train(tmp_path / "data", tmp_path / "run", *TINY_VLA, "--policy.scene=images", "--steps=1")
    with pytest.raises(ValueError, match="units may not be those of this robot"):
        rollout(checkpoint, dataset / "rig.json")
    assert not table.arm.enabled


def test_training_never_reaches_the_arm(dataset, tmp_path):
    with pytest.raises(ValueError, match="must not move a real arm"):
        train(dataset, tmp_path / "run", *TINY_VLA, *ENV, "--steps=4")


def test_the_operator_judges_each_trial_and_meets_the_same_layouts_again(
    table, checkpoint, dataset, tmp_path, keyboard, monkeypatch
):
    layouts = tmp_path / "layouts"
    keyboard("\n\ns\n\n\nf\n")
    info = evaluate(checkpoint, dataset / "rig.json", tmp_path / "first", f"--env.layouts={layouts}")
    assert [episode["success"] for episode in info["per_task"][0]["metrics"]["per_episode"]] == [True, False]
    assert {path.name for path in (layouts / "piper").iterdir()} == {"1000.png", "1001.png"}

    table.scatter(np.random.default_rng(5))
    keyboard("\n\n?\ns\n\n")
    blend = Image.blend

    def fail_during_the_second_layout(*arguments):
        if (tmp_path / "second/trials.jsonl").exists():
            table.arm.dropped_frames.add(frames.STATUS)
        return blend(*arguments)

    monkeypatch.setattr(Image, "blend", fail_during_the_second_layout)
    with pytest.raises(ConnectionError, match="Feedback"):
        evaluate(checkpoint, dataset / "rig.json", tmp_path / "second", f"--env.layouts={layouts}")
    assert json.loads((tmp_path / "second/trials.jsonl").read_text())["success"]
    overlay, saved = (np.asarray(Image.open(layouts / "piper" / name), int) for name in ("overlay.png", "1001.png"))
    assert 0 < abs(overlay - saved).max() <= 128


def test_a_policy_server_drives_the_arm_and_refuses_covered_cameras(table, checkpoint, dataset, tmp_path, capfd):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        endpoint = f"tcp/127.0.0.1:{probe.getsockname()[1]}"
    server = yaml.safe_load((ROOT / "examples/policy_server.yaml").read_text())
    server["model"] = {"repo_or_path": str(checkpoint), "device": "cpu"}
    server["zenoh"]["listen_endpoints"] = [endpoint]
    for feature in server["features"][1:]:
        feature["shape"] = [48, 48, 3]
    (tmp_path / "server.yaml").write_text(yaml.safe_dump(server))
    words = [BIN / "lerobot-policy-server", f"--config_path={tmp_path / 'server.yaml'}"]
    environment = os.environ | {"VISTA_RIG": str(dataset / "rig.json"), "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Deployment warmed" in line for line in process.stderr)
            remote = ["--inference.type=remote", f"--inference.endpoint={endpoint}", "--inference.deployment=vista"]
            remote += [f"--inference.semantics={server['semantics']}", "--inference.refill_seconds=0.2"]
            with pytest.raises(Exception, match="interval"):  # LeRobot compares rates only after it has connected
                command("lerobot-rollout", *robot_flags(use_depth=False), *remote, "--fps=30", "--task=lift")
            rollout = ["lerobot-rollout", *robot_flags(use_depth=False), *remote, "--fps=10", "--duration=2"]
            rollout += ["--task=Put the sponge on the plate.", "--return_to_initial_position=false"]
            rollout += ["--play_sounds=false"]
            tape = np.random.default_rng(0)
            with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
                patch.setattr(table.world, "render", lambda _, size: tape.normal(90, 2, (*size, 3)).astype(np.uint8))
                command(*rollout)
            assert not table.arm.enabled and "'left' shows nothing" in capfd.readouterr().err
            with witnessed(table) as poses:
                command(*rollout)
        finally:
            process.terminate()
    assert abs(np.array(poses) - poses[0]).max() > 1


def test_view_logs_every_layer_and_exports_a_standard_ply(checkpoint, dataset, tmp_path):
    flags = [f"--checkpoint={checkpoint}", "--repo_id=a/b", f"--root={dataset}", "--stride=20"]
    command("lerobot-vista", "view", *flags, f"--save={tmp_path / 'a.rrd'}", f"--ply={tmp_path / 'a.ply'}")
    listing = subprocess.run(
        [BIN / "rerun", "rrd", "print", tmp_path / "a.rrd"], capture_output=True, text=True, check=True
    )
    for entity in ("cameras/left", "cameras/right", "gaussians", "tokens", "attention"):
        assert f"/world/{entity}" in listing.stdout

    vertices = PlyData.read(tmp_path / "a.ply")["vertex"]
    assert len(vertices) == 2 * 32 * 32
    assert np.median(np.exp(vertices["scale_0"])) < 0.03 and np.median(vertices["opacity"]) > 1
    image = LeRobotDataset("a/b", dataset)[0]["observation.images.left"]
    assert (0.5 + 0.2821 * vertices["f_dc_0"][:1024]).mean() == pytest.approx(image[0].mean().item(), abs=0.05)
