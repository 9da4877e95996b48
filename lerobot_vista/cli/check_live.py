"""What `lerobot-vista check` does with a live robot's reference pictures: test, keep and mend."""

import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint.robot_check import check_piper_model
from ..data.calibration import check_size
from ..rig import Rig
from ..rig.live import LiveRobot
from ..rig.setup.arm_image import arm_length
from ..rig.setup.check import Findings, Kind, Looks, Setup
from ..rig.setup.edges import small_gray
from ..rig.setup.looks import Look, References, check_private, load_references, save_references
from ..rig.setup.repair import Repair, move_between, repair_from_views
from ..rig.setup.sway import RANGE, RATE, TOP_SPEED, Film, plan_sway, repair_from_motion
from ..rig.setup.units import check_joints, check_lengths

_SETTLE_SECONDS = 0.5  # for the cameras' exposure


def observe(robot: LiveRobot, rig: Rig) -> tuple[dict[str, Any], Looks]:
    """One observation of a connected robot, and in it the looks of the rig's cameras."""
    check_lengths(rig)
    check_piper_model(robot.robot, {"The rig": rig.arms.values()})
    time.sleep(_SETTLE_SECONDS)
    seen = robot.observe()
    state = robot.state(seen)
    check_joints(rig, state)
    looks = {}
    for name in robot.cameras:
        if name in rig.cameras:
            check_size(name, rig.cameras[name], seen[name].shape[:2])
            looks[name] = Look(small_gray(np.ascontiguousarray(seen[name])), state)
    if not looks:
        raise ValueError(
            f"The robot has the cameras {robot.cameras}, and the rig {list(rig.cameras)}. Name them alike."
        )
    return seen, looks


def remember(rig: Rig, rig_file: str, looks: Looks, findings: Findings, is_proven: bool) -> None:
    """Add the looks to the rig's pictures. Unless the calibration `is_proven`, no sign of a move is overruled."""
    old = load_references(rig, rig_file)
    if faults := Setup(rig, {}).check(looks).faults:
        raise ValueError(f"{faults[0].message} No picture was kept.")
    for fault in findings.faults:
        if fault.kind == Kind.SWAPPED or (fault.kind != Kind.UNRECOGNISED and not is_proven):
            raise ValueError(
                f"{fault.message} No picture was kept. If you are sure that nothing has moved, remove the folder "
                "rig_pictures beside the rig file first."
            )
    outdated = {name for fault in findings.faults for name in fault.cameras}
    kept = {name: [*([] if name in outdated else old.get(name, [])), look] for name, look in looks.items()}
    folder = save_references(rig, rig_file, kept)
    counts = {name: len(own) for name, own in load_references(rig, rig_file).items()}
    print(f"The rig's pictures in {folder} now number {counts}.")
    print("Three or more, with the arm and the objects elsewhere in each, tell the room from the things in it.")


def repair(robot: LiveRobot, rig_file: str, output: Path) -> None:
    if output.exists():
        raise FileExistsError(f"{output} already exists. Move it away, or choose another --repair.")
    check_private(output)
    rig = Rig.load(rig_file)
    references = load_references(rig, rig_file)
    with robot.connected():
        _, looks = observe(robot, rig)
        mended = repair_from_views(rig, references, looks)
        if mended.doubtful:
            print(f"The table's pattern cannot place {sorted(mended.doubtful)}, but the arm's motion may.")
            film = _filmed_sway(robot, rig, list(looks))
    if mended.doubtful:
        mended = repair_from_motion(mended, film)
    _write(rig, mended, output, looks)


def _filmed_sway(robot: LiveRobot, rig: Rig, cameras: list[str]) -> Film:
    if len(rig.arms) != 1 or rig.arm is None:
        raise ValueError("That takes a rig with one arm. Lay a newspaper in view and try again, or calibrate anew.")
    sizes = {name: rig.cameras[name].size for name in cameras}
    seconds = len(plan_sway(rig.arm, robot.state(robot.observe()))) / RATE
    print(
        f"The arm will sway for {seconds:.0f} s at up to {TOP_SPEED:.0f} degrees a second, with its gripper within "
        f"{100 * RANGE * arm_length(rig.arm):.0f} cm of where it is. Clear that space, and stand clear."
    )
    print("Type yes to move it: ", end="", flush=True)
    if sys.stdin.readline().strip().lower() != "yes":
        raise ValueError("The arm was not moved, and no rig was written.")

    state = robot.state(robot.observe())  # someone may have moved it by hand meanwhile
    film = Film(sizes, robot.state_names)
    holding = {name: state[name] for name in robot.robot.action_features if name in state}
    times = []
    for target in plan_sway(rig.arm, state):
        robot.robot.send_action(holding | target)
        times.append(time.monotonic())
        seen = robot.observe()
        film.add(seen, robot.state(seen))
        time.sleep(max(times[-1] + 1 / RATE - time.monotonic(), 0))
    film.fps = 1 / float(np.median(np.diff(times)))
    robot.await_rest()
    return film


def _write(rig: Rig, mended: Repair, output: Path, looks: Mapping[str, Look]) -> None:
    if unplaced := [name for name in sorted(mended.doubtful) if rig.cameras[name].mount == "base"]:
        raise ValueError(
            f"The cameras {unplaced} saw too little of the arm's motion, or too much else move, so no rig was written. "
            "Bring the gripper to the middle of their views, soften its shadow and try again, or calibrate anew."
        )
    references: References = {name: [look] for name, look in looks.items()} | mended.references
    if faults := Setup(mended.rig, references).check(looks).faults:
        raise ValueError(f"No rig was written, because a fault remains. {faults[0].message}")
    for name, camera in mended.rig.cameras.items():
        if camera is rig.cameras[name]:
            print(f"{name}: left as it was")
        else:
            metres, degrees = move_between(
                rig.cameras[name].mount_from_camera.numpy(), camera.mount_from_camera.numpy()
            )
            print(f"{name}: moved by {1000 * metres:.0f} mm and {degrees:.1f} degrees")
    output.parent.mkdir(parents=True, exist_ok=True)
    mended.rig.save(output)
    save_references(mended.rig, output, references)
    print(f"Wrote {output}. Run the policy with --policy.rig={output}.")
