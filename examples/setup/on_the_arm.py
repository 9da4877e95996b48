"""Each wrong setup through `lerobot-rollout` and `lerobot-eval` on the simulated CAN arm, and both kinds of repair.

    python examples/setup/on_the_arm.py CHECKPOINT NEW_FOLDER

CHECKPOINT is from `demo --world=plain`. The commands run in this process, because each simulated table lives in one.
"""

import io
import json
import sys
import time
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
from room import bumped

from lerobot_vista import Rig
from lerobot_vista.piper.emulator.table import SimulatedTable, simulated_table
from lerobot_vista.rig.setup.repair import move_between
from lerobot_vista.sim.cameras import tabletop_rig

SIZE = 96
MOTION_SIZE = 400
IN_VIEW = np.array([0.0, 80, -48, 0, 52, 0, 70])  # at home, the gripper is at the edge of the fixed cameras' views
TASK = "Put the sponge on the plate."
VIEWS = {"left": "left", "right": "right", "wrist": "wrist"}
MODULES = {
    "rollout": "lerobot.scripts.lerobot_rollout",
    "eval": "lerobot.scripts.lerobot_eval",
    "vista": "lerobot_vista.cli",
}
CASES = ["swapped", "moved", "wrist moved", "covered", "wrist covered", "base", "millimetres", "no rig", "another arm"]


def run(command: str, *flags: str) -> str:
    """Returns its error, if it had one."""
    try:
        with patch.object(sys, "argv", [command, *flags]), redirect_stdout(io.StringIO()):
            import_module(MODULES[command]).main()
    except (ValueError, SystemExit) as error:
        return str(error)
    return ""


def cameras(prefix: str, views: dict[str, str], depth: bool, size: int = SIZE) -> list[str]:
    common = {"type": "vista_simulated", "width": size, "height": size, "use_depth": depth}
    entries = {name: common | {"view": view} for name, view in views.items()}
    return [f"--{prefix}.simulated=true", f"--{prefix}.cameras={json.dumps(entries)}"]


def check(rig: Path, flag: str, size: int = SIZE) -> str:
    robot = ["--robot.type=vista_piper", *cameras("robot", VIEWS, False, size)]
    return run("vista", "check", *robot, f"--rig={rig}", f"--overlay={rig.with_name('check.png')}", flag)


def fresh_table() -> SimulatedTable:
    simulated_table().close()
    table = simulated_table()
    table.plug_arm("can0")
    return table


def bump(table: SimulatedTable, name: str, rng: np.random.Generator, metres: float, degrees: float) -> None:
    camera = table.world.rig.cameras[name]
    pose = bumped(camera.mount_from_camera, rng, metres, degrees)
    table.world.move_camera(name, replace(camera, mount_from_camera=pose))


def spoil(table: SimulatedTable, case: str, rng: np.random.Generator) -> None:
    world = table.world
    if case == "moved":
        bump(table, "left", rng, 0.02, 3)
    elif case == "wrist moved":
        bump(table, "wrist", rng, 0.01, 8)
    elif case.endswith("covered"):
        covered, render = "wrist" if "wrist" in case else "right", world.render
        tape = np.array([120, 100, 60])
        world.render = lambda name, size: (  # type: ignore[method-assign]
            rng.normal(tape, 2, (*size, 3)).astype(np.uint8) if name == covered else render(name, size)
        )
    elif case == "base":  # the room and its cameras move the other way, so that the arm keeps its own frame
        shift = np.array([0.02, -0.025, 0])
        world.model.geom_pos[:2] += shift
        world.model.geom_sameframe[:2] = 0
        for name in ("left", "right"):
            world.model.camera(name).pos += shift
    elif case == "another arm":
        table.arm.become("piper_l")


def refusals(checkpoint: str, folder: Path, rng: np.random.Generator) -> None:
    rig = folder / "rig.json"
    tabletop_rig(SIZE).save(rig)
    fresh_table()
    assert not check(rig, "--remember=true")
    content = json.loads(rig.read_text())
    for camera in ("left", "right"):
        for row in content["cameras"][camera]["base_from_camera"][:3]:
            row[3] *= 1000
    (folder / "mm.json").write_text(json.dumps(content))

    for case in CASES:
        views = VIEWS | {"left": "right", "right": "left"} if case == "swapped" else VIEWS
        policy = [f"--policy.path={checkpoint}"]
        if case != "no rig":
            policy.append(f"--policy.rig={folder / 'mm.json' if case == 'millimetres' else rig}")
        table = fresh_table()
        with table.lock:
            table.scatter(rng)
            spoil(table, case, rng)
        errors = []
        for depth in (False, True):
            robot = ["--robot.type=vista_piper", *cameras("robot", views, depth), "--fps=10", "--duration=1"]
            errors.append(run("rollout", *policy, *robot, f"--task={TASK}", "--play_sounds=false"))
            env = ["--env.type=vista_piper", *cameras("env.robot", views, depth), f"--env.instruction={TASK}"]
            env += ["--env.fps=10", "--env.unattended=true", "--env.episode_s=1", "--eval.batch_size=1"]
            errors.append(run("eval", *policy, *env, "--eval.n_episodes=1", f"--output_dir={folder / 'eval'}"))
        print(f"{case}: refused {sum(map(bool, errors))} of 4, enabled {table.arm.enabled}. {errors[0]}", flush=True)


def repairs(folder: Path, rng: np.random.Generator) -> None:
    for way, size in {"views": SIZE, "motion": MOTION_SIZE}.items():
        rig, mended = folder / f"{way}/rig.json", folder / f"{way}/new.json"
        rig.parent.mkdir()
        tabletop_rig(size).save(rig)
        table = fresh_table()
        with table.lock:
            if way == "motion":
                table.world.model.tex_data[:] = 170
                table.world.reset(IN_VIEW)
        assert not check(rig, "--remember=true", size)
        with table.lock:
            table.scatter(rng)
            for name in ("left", "right"):
                bump(table, name, rng, 0.05, 10)
        start = time.monotonic()
        with patch.object(sys, "stdin", io.StringIO("yes\n")):
            error = check(rig, f"--repair={mended}", size)
        print(f"Repair by {way}: {time.monotonic() - start:.1f} s, enabled {table.arm.enabled}. {error}")
        for name, camera in Rig.load(mended).cameras.items() if not error else ():
            true = table.world.rig.cameras[name].mount_from_camera
            metres, degrees = move_between(true.numpy(), camera.mount_from_camera.numpy())
            print(f"  {name}: within {1000 * metres:.1f} mm and {degrees:.2f} degrees", flush=True)


if __name__ == "__main__":
    output = Path(sys.argv[2])
    output.mkdir(parents=True)
    refusals(sys.argv[1], output, np.random.default_rng(100))
    repairs(output, np.random.default_rng(101))
