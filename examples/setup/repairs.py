"""The error and time of `check --repair`, after bumps of up to 5 cm and 10 degrees and under new light and objects.

    python examples/setup/repairs.py FIRST_SEED RIGS [plain]

With `plain`, both fixed cameras are bumped over a plain table. A motion's 13 s are not in the times.
"""

import sys
import time
from collections import defaultdict
from contextlib import closing

import numpy as np
from room import Room, move_base, surface_of

from lerobot_vista.arms.piper import FEATURE_NAMES
from lerobot_vista.rig.setup.repair import move_between, repair_from_views
from lerobot_vista.rig.setup.sway import Film, plan_sway, repair_from_motion

BOTH = "both fixed cameras"
CASES = {  # what is bumped, and by how many metres and degrees
    "one fixed camera": (["left"], 0.05, 10),
    "one fixed camera, less": (["right"], 0.02, 3),
    BOTH: (["left", "right"], 0.05, 10),
    "the wrist camera": (["wrist"], 0.015, 10),
    "the base": (["base"], 0.05, 10),
}


def filmed(room: Room) -> Film:
    film = Film({name: camera.size for name, camera in room.cameras.items()}, FEATURE_NAMES)
    state = dict(zip(FEATURE_NAMES, room.world.state.tolist(), strict=True))
    for target in plan_sway(room.rig.arm, state):
        room.pose_arm(np.array(list((state | target).values())))
        film.add(room.images(), state | target)
    return film


def main(first_seed: int, rigs: int, is_plain: bool) -> None:
    results = defaultdict(list)
    cases = {BOTH: CASES[BOTH]} if is_plain else CASES
    for seed in range(first_seed, first_seed + rigs):
        surface = "plain" if is_plain else surface_of(seed)
        with closing(Room(seed, surface)) as room:
            references = room.references()
            for case, (names, metres, degrees) in cases.items():
                room.restore()
                room.change_light()
                room.rearrange()
                table_from_base = move_base(room.world, room.rng, metres, degrees) if names == ["base"] else np.eye(4)
                for name in set(names) - {"base"}:
                    room.bump(name, metres, degrees)
                looks = room.looks()
                start = time.process_time()
                repair = repair_from_views(room.rig, references, looks)
                seconds = time.process_time() - start
                way = "motion" if repair.doubtful else "views"
                if repair.doubtful:
                    film = filmed(room)
                    start = time.process_time()
                    repair = repair_from_motion(repair, film)
                    seconds += time.process_time() - start

                errors = []
                for name, camera in room.cameras.items():
                    true = camera.mount_from_camera.numpy()
                    if camera.mount == "base":
                        true = np.linalg.inv(table_from_base) @ true
                    errors.append(move_between(true, repair.rig.cameras[name].mount_from_camera.numpy()))
                metres, degrees = np.max(errors, axis=0)
                outcome = "not mended" if repair.doubtful else f"{1000 * metres:.1f} mm, {degrees:.2f} degrees"
                print(f"{seed} {surface}, {case}: by {way}, {outcome}, {seconds:.1f} s", flush=True)
                if not repair.doubtful:
                    results[case, way].append((1000 * metres, degrees, seconds))

    for (case, way), rows in results.items():
        median, worst = np.median(rows, axis=0).round(2), np.max(rows, axis=0).round(2)
        within = sum(mm <= 5 and degrees <= 0.5 for mm, degrees, _ in rows)
        print(f"{case}, by {way}: {within} of {len(rows)} within 5 mm and 0.5 degrees.", end=" ")
        print(f"Millimetres, degrees and CPU seconds: median {median}, worst {worst}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), "plain" in sys.argv[3:])
