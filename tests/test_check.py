"""`lerobot-vista check` on faults planted in a recording or in its rig."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from drawn_table import NAMES, table_views
from helpers import command, long
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import remove_feature
from piper_helpers import robot_flags
from scipy.spatial.transform import Rotation

from lerobot_vista.rig.faults import find_fault
from lerobot_vista.sim.cameras import tabletop_rig
from lerobot_vista.sim.world import World


def collect(root):
    command("lerobot-vista", "collect", "--repo_id=a/b", f"--root={root}", "--episodes=1")
    return root


@pytest.fixture(scope="module")
def with_depth(tmp_path_factory):
    return collect(tmp_path_factory.mktemp("depth"))


@pytest.fixture(scope="module")
def without_depth(with_depth, tmp_path_factory):
    source, root = LeRobotDataset("a/b", with_depth), tmp_path_factory.mktemp("flat") / "dataset"
    remove_feature(source, source.meta.depth_keys, output_dir=root)
    shutil.copy(with_depth / "rig.json", root)
    return root


@pytest.fixture(params=["with_depth", "without_depth"])
def recording(request):
    return request.getfixturevalue(request.param)


def check(root, folder, *flags):
    command("lerobot-vista", "check", "--repo_id=a/b", f"--root={root}", f"--overlay={folder / 'overlay.png'}", *flags)


def on_pose(change, *names):
    def spoil(cameras):
        for name in names:
            key = next(key for key in cameras[name] if key.endswith("_from_camera"))
            cameras[name][key] = change(np.array(cameras[name][key])).tolist()

    return spoil


def nudged(shift=(0, 0, 0), degrees=(0, 0, 0)):
    move = np.eye(4)
    move[:3] = np.column_stack([Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift])
    return lambda pose: pose @ move


def swap(cameras):
    cameras["left"], cameras["right"] = cameras["right"], cameras["left"]


def rescale(cameras):
    cameras["right"]["intrinsics"] = (np.array(cameras["right"]["intrinsics"]) * [[1.5], [1.5], [1]]).tolist()


@pytest.mark.slow
def test_clean_data_passes_and_leaves_a_picture(recording, tmp_path, capsys):
    check(recording, tmp_path)
    printed = capsys.readouterr().out
    assert re.search(r"wrist: [01]\.\d mm .* over \d+ matched patches", printed)
    assert re.search(r"No fault .* within [01]\.\d mm", printed)
    assert (tmp_path / "overlay.png").stat().st_size > 10_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (on_pose(np.linalg.inv, "left"), r"\['left'\] is inverted"),
        long(on_pose(np.linalg.inv, "left", "right"), r"\['left', 'right'\] is inverted"),
        (on_pose(lambda pose: pose * [1, -1, -1, 1], "right"), r"\['right'\] has mirrored axes"),
        (on_pose(lambda pose: pose * [-1, 1, 1, 1], "right"), "'right'.*mirrored"),
        (swap, "'left' and 'right' are swapped"),
        (rescale, r"\['right'\] are for another resolution"),
        (on_pose(nudged(shift=(0.01, 0, 0)), "left"), "'left'.* was bumped"),
        long(on_pose(nudged(shift=(0, 0, 0.01)), "right"), "'right'.* was bumped"),
        (on_pose(nudged(degrees=(1, 0, 0)), "right"), "'right'.* was bumped"),
        long(on_pose(nudged(degrees=(0, 0, 1)), "left"), "'left'.* was bumped"),
        (on_pose(nudged(shift=(0, 0.01, 0)), "wrist"), "'wrist'.* was bumped"),
    ],
)
def test_a_fault_in_the_rig_is_named(recording, tmp_path, monkeypatch, spoil, message):
    monkeypatch.setattr("lerobot_vista.cli.check.draw_overlay", lambda *_: None)
    rig = json.loads((recording / "rig.json").read_text())
    spoil(rig["cameras"])
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    with pytest.raises(SystemExit, match=message):
        check(recording, tmp_path, f"--rig={tmp_path / 'rig.json'}")


@pytest.mark.slow
def test_depth_in_tenths_of_a_millimetre_is_named(tmp_path, monkeypatch):
    render = World.render_depth
    monkeypatch.setattr(World, "render_depth", lambda w, name: render(w, name) * (10 if name == "wrist" else 1))
    with pytest.raises(SystemExit, match=r"\['wrist'\] has wrong units: it is 10 times"):
        check(collect(tmp_path / "dataset"), tmp_path)


@pytest.mark.slow
def test_cameras_that_look_apart_are_named(tmp_path, monkeypatch):
    rig = tabletop_rig(96)
    pose = rig.cameras["left"].mount_from_camera
    pose.copy_(pose.new_tensor(nudged(degrees=(0, 55, 0))(pose.numpy())))
    monkeypatch.setattr("lerobot_vista.sim.setting.tabletop_rig", lambda _: rig)
    with pytest.raises(SystemExit, match="too little overlap"):
        check(collect(tmp_path / "dataset"), tmp_path)


@pytest.mark.slow
def test_a_live_robot_is_checked_without_powering_it(table, with_depth, tmp_path):
    flags = ["check", *robot_flags(96), f"--rig={with_depth / 'rig.json'}", f"--overlay={tmp_path / 'overlay.png'}"]
    command("lerobot-vista", *flags)
    table.world.model.camera("left").pos[2] += 0.01
    with pytest.raises(SystemExit, match=r"'left'.* was bumped"):
        command("lerobot-vista", *flags)
    assert not table.arm.enabled


def spoiled(views, view, change):
    poses = views.cameras.base_from_camera
    poses[0, view] = torch.tensor(change(poses[0, view].numpy()))
    return find_fault(views, NAMES, moving=[])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.long
def test_gloss_exposure_and_the_tables_height_raise_no_alarm_and_hide_no_bump(seed):
    rng = np.random.default_rng(seed)
    look = {"gloss": rng.uniform(0.2, 0.5), "exposures": rng.uniform(0.6, 1.4, 3), "height": rng.uniform(-0.5, 0.5)}
    verdict = find_fault(table_views(seed, **look), NAMES, moving=[])
    assert verdict.fault is None
    assert all(figures.miss_mm < 1.5 for figures in verdict.figures.values())
    assert re.search("'left'.* was bumped", spoiled(table_views(seed, **look), 1, nudged(degrees=(1, 0, 0))).fault)


def test_the_figure_is_the_distance_that_a_camera_moved():
    verdict = spoiled(table_views(depth=True), 1, lambda pose: pose + np.outer([0.012, 0, 0, 0], [0, 0, 0, 1]))
    assert "'left' was bumped" in verdict.fault and "1.2 cm" in verdict.fault
    assert 6 < verdict.figures["left"].miss_mm < 14  # the part of 12 mm that lies across the other cameras' rays


def test_a_mistake_is_named_over_a_table_away_from_the_base():
    assert "['left'] is inverted" in spoiled(table_views(height=0.3), 1, np.linalg.inv).fault


def test_a_depth_scale_that_is_slightly_off_is_named():
    views = table_views(depth=True)
    views.depth[:, 2] *= 1.25
    assert "['right'] is 1.25 times" in find_fault(views, NAMES, moving=[]).fault


@pytest.mark.parametrize("depth", [False, True])
def test_a_plain_table_is_neither_a_fault_nor_a_pass(depth):
    verdict = find_fault(table_views(grain=0, gloss=0.35, depth=depth), NAMES, moving=[])
    assert (verdict.fault, verdict.undecided) == (None, NAMES)


@pytest.mark.slow
def test_depth_shows_a_tilted_camera_over_a_plain_table():
    assert "'left' was bumped" in spoiled(table_views(grain=0, depth=True), 1, nudged(degrees=(2, 0, 0))).fault


@pytest.mark.slow
def test_a_camera_too_far_off_to_match_is_not_passed(without_depth, tmp_path, capsys):
    rig = json.loads((without_depth / "rig.json").read_text())
    on_pose(nudged(degrees=(0, 17, 0)), "left")(rig["cameras"])
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    with pytest.raises(SystemExit) as stop:
        check(without_depth, tmp_path, f"--rig={tmp_path / 'rig.json'}")
    assert stop.value.code == 3
    assert re.search("Cannot tell whether .*'left'", capsys.readouterr().out)


@pytest.mark.parametrize("seed", range(6))
def test_objects_on_a_plain_table_are_not_taken_for_a_bump(seed):
    assert find_fault(table_views(seed, grain=0, objects=4 + seed), NAMES, moving=[]).fault is None


@pytest.mark.slow
def test_a_camera_that_the_rig_lacks_is_left_out_and_named(without_depth, tmp_path, capsys):
    rig = json.loads((without_depth / "rig.json").read_text())
    del rig["cameras"]["wrist"]
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    check(without_depth, tmp_path, f"--rig={tmp_path / 'rig.json'}")
    assert re.search(r"(?s)\['wrist'\] are not checked.*No fault found in \['left', 'right'\]", capsys.readouterr().out)
