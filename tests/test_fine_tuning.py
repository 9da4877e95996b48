"""`lerobot-train --policy.path` on datasets unlike the checkpoint's."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch
from helpers import ON_FIELD, ROOT, TINY, TINY_VLA, changed, command, observation, saved_spec, settings, train, weights
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import merge_datasets
from safetensors.torch import load_file

from lerobot_vista.arms.piper import FEATURE_NAMES
from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.data import keys
from lerobot_vista.sim.world import World

pytestmark = pytest.mark.slow

CAMERAS = {"left": "left", "right": "right", "wrist": "wrist"}
SOURCES = (keys.image, keys.depth, keys.intrinsics, keys.base_from_camera)
WEGO = [name.replace("_", "") for name in FEATURE_NAMES]


def remade(source, root, cameras=CAMERAS, names=FEATURE_NAMES, edit=lambda frame: frame, kinds=SOURCES):
    """The first frames of a dataset, with `cameras` (new name: old name), and each frame edited."""
    original, frames = LeRobotDataset("test/sponge", source), []
    for index in range(6):
        old = original[index]
        frame = {key: old[key] for key in (keys.STATE, keys.ACTIONS)}
        frame |= {kind(new): old[kind(name)] for new, name in cameras.items() for kind in kinds}
        if keys.intrinsics in kinds:
            frame[keys.BASE_FROM_GRIPPER] = old[keys.BASE_FROM_GRIPPER]
        frames.append({key: stored(key, value) for key, value in edit(frame).items()})
    features = {key: feature(key, value, names) for key, value in frames[0].items()}
    dataset = LeRobotDataset.create("test/sponge", 10, features, root, use_videos=False)
    for frame in frames:
        dataset.add_frame(frame | {"task": "lift it"})
    dataset.save_episode()
    dataset.finalize()
    return root


def stored(key, value):
    if value.ndim < 3:
        return value.numpy()
    pixels = value.permute(1, 2, 0).numpy()
    return pixels.astype(np.uint16) if key.endswith("_depth") else np.rint(255 * pixels).astype(np.uint8)


def feature(key, value, names):
    if value.ndim < 3:
        return {
            "dtype": "float32",
            "shape": value.shape,
            "names": list(names) if key in (keys.STATE, keys.ACTIONS) else None,
        }
    info = {"is_depth_map": key.endswith("_depth")}
    return {"dtype": "image", "shape": value.shape, "names": ["height", "width", "channels"], "info": info}


def editing(edits):
    return lambda frame: {
        key: next((f for word, f in edits.items() if word in key), lambda v: v)(frame[key]) for key in frame
    }


def tune(checkpoint, dataset, tmp_path, *flags):
    """Fine-tune, and check that the result acts on that dataset's frames."""
    tuned = train(dataset, tmp_path / "run", f"--policy.path={checkpoint}", "--steps=2", *flags)
    policy, preprocess, postprocess = open_checkpoint(tuned)
    frame = observation(dataset)
    action = postprocess(policy.select_action(preprocess(frame)))
    assert action.shape[1:] == frame[keys.STATE].shape and action.isfinite().all()
    return tuned


def evaluated_actions(checkpoint, output, *flags):
    """What the simulated arm is sent in the first two ticks of `lerobot-eval`."""
    env = ["--env.type=vista_tabletop", "--eval.max_episode_steps=2", "--eval.batch_size=1", "--eval.n_episodes=1"]
    with patch.object(World, "step", autospec=True, side_effect=World.step) as step:
        command("lerobot-eval", f"--policy.path={checkpoint}", *env, *flags, f"--output_dir={output}")
    return np.stack([call.args[1] for call in step.call_args_list])


def test_the_field_adapts_first_and_keeps_its_codec(checkpoint, dataset, tmp_path):
    assert changed(checkpoint, tune(checkpoint, dataset, tmp_path)) == {"field", "vla"}


@pytest.mark.long
def test_a_field_is_adapted_apart_and_a_policy_trained_on_it(dataset, tmp_path):
    field = train(dataset, tmp_path / "field", "--policy.type=vista_field", *TINY, "--steps=3")
    data = remade(dataset, tmp_path / "data", {"a": "right", "b": "left"})
    adapted = train(data, tmp_path / "adapted", f"--policy.path={field}", "--steps=1")
    assert changed(field, adapted) == {"field"}
    assert not changed(adapted, train(data, tmp_path / "policy", *ON_FIELD, f"--policy.field={adapted}", "--steps=1"))


def test_typed_phases_are_followed(checkpoint, dataset, tmp_path):
    assert changed(checkpoint, tune(checkpoint, dataset, tmp_path, "--policy.phase_shares=[0,0,0,1]")) == {"vla"}


def test_the_head_alone(checkpoint, dataset, tmp_path):
    before, after = weights(checkpoint), weights(tune(checkpoint, dataset, tmp_path, "--policy.head_only=true"))
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert moved and all(name.startswith("vla.head.") for name in moved)


def test_an_adapter_holds_only_its_own_weights_and_evaluates(checkpoint, dataset, tmp_path):
    tuned = tune(checkpoint, dataset, tmp_path, "--peft.r=2")
    adapter = load_file(tuned / "adapter_model.safetensors")
    assert all(".vla." in name and ("lora_" in name or ".contrast." in name) for name in adapter)
    assert any(tensor.any() for name, tensor in adapter.items() if "lora_B" in name)
    with_adapter = evaluated_actions(tuned, tmp_path, "--env.image_size=48")
    assert not np.allclose(with_adapter, evaluated_actions(checkpoint, tmp_path, "--env.image_size=48"), atol=1e-4)


@pytest.mark.parametrize(
    ("cameras", "flags", "roles"),
    [
        ({"a": "right", "b": "left", "hand": "wrist"}, [], ["a", "b", "hand"]),
        ({"front": "left", "wrist": "wrist"}, [], ["front", "wrist"]),
        ({"left": "left", "right": "right"}, [], ["left", "right", "none"]),
        (CAMERAS | {"top": "left"}, ["--policy.scene_cameras=[left,right,top]"], ["left", "right", "top", "wrist"]),
    ],
    ids=["renamed", "one scene camera", "no wrist camera", "three scene cameras"],
)
@pytest.mark.long
def test_other_cameras(checkpoint, dataset, tmp_path, cameras, flags, roles):
    config = settings(tune(checkpoint, remade(dataset, tmp_path / "data", cameras), tmp_path, *flags))
    assert [*config["scene_cameras"], config["wrist_camera"]] == roles


@pytest.mark.parametrize(
    "options",
    [
        {"edit": editing({"images": lambda image: image[:, :30]})},
        {"kinds": (keys.image, keys.intrinsics, keys.base_from_camera)},
        {"edit": editing({"_depth": lambda depth: 0 * depth})},
        {
            "edit": editing(
                {"state": lambda v: v * (torch.arange(7) != 3), "action": lambda v: v * (torch.arange(7) != 3)}
            )
        },
    ],
    ids=["another aspect ratio", "no depth", "all depth invalid", "a constant joint"],
)
@pytest.mark.long
def test_other_recordings(checkpoint, dataset, tmp_path, options):
    assert "field" in changed(checkpoint, tune(checkpoint, remade(dataset, tmp_path / "data", **options), tmp_path))


def test_another_arm_starts_three_layers_afresh_on_its_own_statistics(checkpoint, dataset, tmp_path, capfd):
    shrink = editing(dict.fromkeys(("state", "action"), lambda values: values[2:] / 100))
    data = remade(dataset, tmp_path / "data", names=["a", "b", "c", "d", "gripper"], edit=shrink)
    tuned = tune(checkpoint, data, tmp_path)
    before, after = weights(checkpoint), weights(tuned)
    dropped = before.keys() - after.keys()  # without kinematics there are no keyposes
    assert dropped and dropped == {name for name in before if name.startswith("vla.finder.")}
    resized = {name.rsplit(".", 1)[0] for name in after if before[name].shape != after[name].shape}
    assert resized == {"vla.decoder.embed.0.0", "vla.head.embed_proprio.0", "vla.head.to_action.1"}
    assert "Starting afresh" in capfd.readouterr().err
    assert max(map(abs, saved_spec(tuned).actions.state_range.high)) < 2
    with pytest.raises(ValueError, match="Remove --peft"):
        train(data, tmp_path / "lora", f"--policy.path={checkpoint}", "--steps=2", "--peft.r=2")


@pytest.mark.long
def test_a_merge_of_two_rigs_streams(checkpoint, dataset, tmp_path):
    flags = ["--repo_id=test/moved", f"--root={tmp_path / 'moved'}", "--episodes=1", "--image_size=48"]
    command("lerobot-vista", "collect", *flags, "--variation=camera", "--noise=0")
    parts = [LeRobotDataset("test/sponge", root) for root in (dataset, tmp_path / "moved")]
    merge_datasets(parts, "test/sponge", tmp_path / "both")
    tuned = tune(checkpoint, tmp_path / "both", tmp_path, "--dataset.streaming=true")
    assert settings(tuned)["scene_cameras"] == ["left", "right"]
    assert changed(checkpoint, tuned) == {"field", "vla"}


def test_a_farther_rig_moves_the_depth_range_or_is_refused(checkpoint, dataset, tmp_path):
    farther = editing({"base_from_camera": lambda pose: pose + 2 * (torch.arange(16) == 11)})
    data = remade(dataset, tmp_path / "data", edit=farther, kinds=(keys.image, keys.intrinsics, keys.base_from_camera))
    assert settings(tune(checkpoint, data, tmp_path))["near"] > 3 * settings(checkpoint)["near"]
    with pytest.raises(ValueError, match="Fine-tune the field"):
        train(data, tmp_path / "head", f"--policy.path={checkpoint}", "--steps=2", "--policy.head_only=true")


@pytest.mark.long
def test_calibration_and_depth_follow_a_renamed_camera(checkpoint, dataset, tmp_path):
    data = remade(dataset, tmp_path / "data", {"top": "left", "right": "right", "wrist": "wrist"})
    renaming = {keys.image("top"): keys.image("left")}
    tuned = tune(checkpoint, data, tmp_path / "renamed", f"--rename_map={json.dumps(renaming)}")
    assert not changed(tuned, tune(checkpoint, remade(dataset, tmp_path / "plain"), tmp_path))
    swap = json.dumps({keys.image("left"): keys.image("right"), keys.image("right"): keys.image("left")})
    with pytest.raises(ValueError, match="wrong calibration"):
        tune(checkpoint, dataset, tmp_path / "swapped", f"--rename_map={swap}")


def test_a_simulated_rig_of_its_own_gives_the_fence_cameras_and_sizes(checkpoint, tmp_path):
    rig = ROOT / "configs/other_rig.json"
    flags = ["--repo_id=test/sponge", f"--root={tmp_path / 'data'}", "--episodes=1", f"--rig={rig}"]
    command("lerobot-vista", "collect", *flags, "--task=stack_boxes", "--noise=0")
    tuned = tune(checkpoint, tmp_path / "data", tmp_path)
    assert settings(tuned)["input_features"][keys.image("side")]["shape"] == [3, 120, 160]
    assert settings(tuned)["fence"] != settings(checkpoint)["fence"]
    first, second = evaluated_actions(tuned, tmp_path, f"--env.rig={rig}")
    assert np.isfinite(first).all() and not np.array_equal(first, second)


def test_depth_ten_times_too_large_is_refused(checkpoint, dataset, tmp_path):
    with pytest.raises(ValueError, match="Test its units"):
        tune(checkpoint, remade(dataset, tmp_path / "data", edit=editing({"_depth": lambda d: 10 * d})), tmp_path)


def test_a_black_camera_and_missing_calibration_are_named(checkpoint, dataset, plain_dataset, tmp_path):
    black = remade(dataset, tmp_path / "data", edit=editing({"images.right": lambda image: 0 * image}))
    for data, message in ((black, "'right' is black"), (plain_dataset, r"calibrate.*\n.*--policy.rig.*scene=images")):
        with pytest.raises(ValueError, match=message):
            train(data, tmp_path / "run", f"--policy.path={checkpoint}", "--steps=2")


def as_wego(values):
    low, high = torch.tensor([[-150, 0, -170, -100, -65, -100, -68], [150, 180, 0, 100, 65, 130, 68]])
    return 200 * (values - low) / (high - low) - 100


@pytest.mark.parametrize(
    ("names", "scale"), [(WEGO, as_wego), ([name.capitalize() for name in FEATURE_NAMES], lambda values: values)]
)
@pytest.mark.long
def test_another_piper_plugins_dataset_is_refused_until_attach_converts_it(checkpoint, dataset, tmp_path, names, scale):
    edit = editing({"state": scale, "action": scale})
    theirs = remade(dataset, tmp_path / "theirs", names=names, edit=edit, kinds=[keys.image])
    rig = shutil.copy(dataset / "rig.json", tmp_path)
    with pytest.raises(ValueError, match="lerobot-vista attach"):
        train(theirs, tmp_path / "refused", f"--policy.path={checkpoint}", "--steps=2", f"--policy.rig={rig}")
    flags = ["--repo_id=test/sponge", f"--root={theirs}", f"--rig={rig}", f"--output_root={tmp_path / 'ours'}"]
    command("lerobot-vista", "attach", *flags)
    found, expected = (LeRobotDataset("test/sponge", root)[3] for root in (tmp_path / "ours", dataset))
    for key in (keys.STATE, keys.ACTIONS, keys.BASE_FROM_GRIPPER):
        torch.testing.assert_close(found[key], expected[key], atol=1e-3, rtol=0)
    assert json.loads((tmp_path / "ours/meta/stats.json").read_text())["action"]["max"][6] == pytest.approx(70)
    assert settings(tune(checkpoint, tmp_path / "ours", tmp_path))["gripper_frame"]


@pytest.mark.long
def test_a_backbone_with_adapters_of_its_own_keeps_what_they_learn_under_peft(dataset, tmp_path):
    base = train(dataset, tmp_path / "base", *TINY_VLA, "--policy.scene=images", "--policy.lora_rank=2", "--steps=2")
    adapter = load_file(tune(base, dataset, tmp_path, "--peft.r=2") / "adapter_model.safetensors")
    name = "vla.backbone.language.layers.0.mlp.up_proj.lora_B"
    assert not torch.equal(adapter[f"base_model.model.{name}.weight"], weights(base)[f"{name}.default.weight"])
