"""`lerobot-vista check` on faults planted in a recording or in its rig."""

import json
import shutil

import numpy as np
import pytest
from helpers import command
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import remove_feature
from piper_helpers import robot_flags
from scipy.spatial.transform import Rotation

from lerobot_vista.sim import demonstrations
from lerobot_vista.sim.cameras import tabletop_rig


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


def test_clean_data_passes_and_leaves_a_picture(recording, tmp_path, capsys):
    check(recording, tmp_path)
    assert "No fault" in capsys.readouterr().out
    assert (tmp_path / "overlay.png").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (on_pose(np.linalg.inv, "left"), r"\['left'\] is inverted"),
        (on_pose(np.linalg.inv, "left", "right"), r"\['left', 'right'\] is inverted"),
        (on_pose(lambda pose: pose * [1, -1, -1, 1], "right"), r"\['right'\] has mirrored axes"),
        (on_pose(lambda pose: pose * [-1, 1, 1, 1], "right"), "'right'.*mirrored"),
        (swap, "'left' and 'right' are swapped"),
        (rescale, r"\['right'\] are for another resolution"),
        (on_pose(nudged(shift=(0.01, 0, 0)), "left"), "'left'.* was bumped"),
        (on_pose(nudged(shift=(0, 0, 0.01)), "right"), "'right'.* was bumped"),
        (on_pose(nudged(degrees=(1, 0, 0)), "right"), "'right'.* was bumped"),
        (on_pose(nudged(degrees=(0, 0, 1)), "left"), "'left'.* was bumped"),
        (on_pose(nudged(shift=(0, 0.01, 0)), "wrist"), "'wrist'.* was bumped"),
    ],
)
def test_a_fault_in_the_rig_is_named(recording, tmp_path, spoil, message):
    rig = json.loads((recording / "rig.json").read_text())
    spoil(rig["cameras"])
    (tmp_path / "rig.json").write_text(json.dumps(rig))
    with pytest.raises(SystemExit, match=message):
        check(recording, tmp_path, f"--rig={tmp_path / 'rig.json'}")


def test_depth_in_tenths_of_a_millimetre_is_named(tmp_path, monkeypatch):
    render = demonstrations.World.render_depth
    monkeypatch.setattr(
        demonstrations.World, "render_depth", lambda w, name: render(w, name) * (10 if name == "wrist" else 1)
    )
    with pytest.raises(SystemExit, match=r"\['wrist'\] has wrong units: it is 10 times"):
        check(collect(tmp_path / "dataset"), tmp_path)


def test_cameras_that_look_apart_are_named(tmp_path, monkeypatch):
    rig = tabletop_rig(96)
    pose = rig.cameras["left"].mount_from_camera
    pose.copy_(pose.new_tensor(nudged(degrees=(0, 55, 0))(pose.numpy())))
    monkeypatch.setattr("lerobot_vista.sim.table.tabletop_rig", lambda _: rig)
    with pytest.raises(SystemExit, match="too little overlap"):
        check(collect(tmp_path / "dataset"), tmp_path)


def test_a_live_robot_is_checked_without_powering_it(table, with_depth, tmp_path):
    flags = ["check", *robot_flags(96), f"--rig={with_depth / 'rig.json'}", f"--overlay={tmp_path / 'overlay.png'}"]
    command("lerobot-vista", *flags)
    table.world.model.camera("left").pos[2] += 0.01
    with pytest.raises(SystemExit, match=r"'left'.* was bumped"):
        command("lerobot-vista", *flags)
    assert not table.arm.enabled
