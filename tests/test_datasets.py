"""Datasets as people have them."""

import json
import shlex
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from dataset_helpers import (
    FRAMES,
    REPO,
    SIZE,
    SO_NAMES,
    camera,
    contents,
    edit_json,
    follow_remedy,
    joints,
    picture,
    record,
    resume,
    rig_of,
    spec_for,
    vector,
)
from helpers import TINY_VLA, changed, command, saved_spec, train
from lerobot.datasets import LeRobotDataset

from lerobot_vista import Rig
from lerobot_vista.actions import Range
from lerobot_vista.arms import find_arms
from lerobot_vista.arms.piper import FEATURE_NAMES, piper_arm
from lerobot_vista.checkpoint.opening import open_checkpoint
from lerobot_vista.data import keys
from lerobot_vista.data.columns import Columns, open_dataset
from lerobot_vista.data.opening import check_readable
from lerobot_vista.data.recording import Recording
from lerobot_vista.data.statistics import trained_statistics, usual_range

DEPTH = picture(1, is_depth_map=True)
TOP, WRIST = keys.image("top"), keys.image("wrist")
ARRAY = {"dtype": "float32", "shape": SIZE, "names": None}


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("A local dataset was looked for on the Hub.")

    monkeypatch.setattr("lerobot.datasets.LeRobotDatasetMetadata._resolve_revision", refuse)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Two episodes, then a third from a resumed recording, with one camera in videos and one in images."""
    features = joints() | {TOP: picture(dtype="video"), WRIST: picture()}
    root = record(tmp_path_factory.mktemp("recorded") / "d", features, episodes=2, robot_type="so101_follower")
    resume(root)
    return root


@pytest.fixture
def copy(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "my data")


def edit_cell(path, key, row, value):
    table = pq.read_table(path)
    values = table[key].to_pylist()
    values[row] = value
    pq.write_table(table.set_column(table.column_names.index(key), key, pa.array(values, table[key].type)), path)


def assert_same_frames(found, expected, key_pairs):
    for found_key, expected_key in key_pairs:
        torch.testing.assert_close(found[found_key], expected[expected_key], atol=0, rtol=0)


@pytest.mark.slow
def test_other_keys_names_and_depth_without_statistics_train_to_the_same_weights(tmp_path, capfd):
    millimetres = np.random.default_rng(0).choice(np.uint16([0, 500, 750]), (*SIZE, 1))
    floats = millimetres[..., 0].astype(np.float32)
    clean = joints() | {keys.image("image"): picture(), keys.depth("image"): DEPTH}
    record(tmp_path / "clean", clean, given=lambda *_: {keys.depth("image"): millimetres})
    odd = {"state": vector(6, [SO_NAMES]), "actions": vector(6, {"motors": SO_NAMES})}
    odd |= {"image": picture() | {"names": ["height", "width", "rgb"]}, "depth": ARRAY}
    odd |= {"depth_image": picture(), "effort": vector(2)}
    record(tmp_path / "odd", odd, given=lambda *_: {"depth": floats, "depth_image": np.zeros((*SIZE, 3), np.uint8)})
    for index in range(FRAMES):  # the noise that it drew for its second picture
        pixels = pq.read_table(tmp_path / "clean/data/chunk-000/file-000.parquet")[keys.image("image")][index].as_py()
        edit_cell(tmp_path / "odd/data/chunk-000/file-000.parquet", "image", index, pixels)
    (tmp_path / "odd/meta/stats.json").unlink()
    Rig({"image": camera()}).save(tmp_path / "rig.json")

    flags = [*TINY_VLA, f"--policy.rig={tmp_path / 'rig.json'}", "--steps=4", "--save_freq=3"]
    expected = train(tmp_path / "clean", tmp_path / "expected", *flags)
    capfd.readouterr()
    found = train(tmp_path / "odd", tmp_path / "found", *flags)
    log = capfd.readouterr().err
    assert not changed(expected, found)
    assert "geometry_depth" in log and "'depth_image' is unused" in log and "['effort'] are unused" in log
    assert open_checkpoint(found)[0].config.state_names == SO_NAMES

    saved = tmp_path / "found/checkpoints/000003/pretrained_model/train_config.json"
    shutil.rmtree(found.parent.resolve())
    command("lerobot-train", f"--config_path={saved}", "--resume=true", f"--policy.rig={tmp_path / 'rig.json'}")
    assert not changed(expected, found)


def test_quantiles_come_from_the_frames_of_the_chosen_episodes(recorded):
    dataset = LeRobotDataset(REPO, recorded)
    states = torch.stack(list(dataset.hf_dataset[keys.STATE])[FRAMES:])
    stats = trained_statistics(Columns(dataset.meta, episodes=[1, 2]), dataset.meta.stats)[keys.STATE]
    np.testing.assert_allclose([stats["q01"], stats["q99"]], states.quantile(torch.tensor([0.01, 0.99]), 0), atol=1e-4)


@pytest.mark.parametrize("kept", [(), ("min", "max")])
def test_missing_statistics_change_nothing(recorded, copy, kept):
    edit_json(
        copy / "meta/stats.json", lambda stats: stats.update(action={name: stats["action"][name] for name in kept})
    )
    whole, spoiled = (spec_for(root, scene="images").actions for root in (recorded, copy))
    assert whole.action_range is not None and spoiled == whole


def test_without_frames_the_extremes_stand_in_for_missing_quantiles():
    assert usual_range({"min": [-2.0], "max": [3.0]}, keys.STATE) == Range((-2.0,), (3.0,))


def test_an_uncalibrated_dataset_gets_the_command_to_run(copy):
    with pytest.raises(ValueError, match=r"Then train again with --policy\.rig=rig\.json") as error:
        spec_for(copy)
    words = ["lerobot-vista", "calibrate", f"--repo_id={REPO}", f"--root={copy}", "--arm=so101", "--rig=rig.json"]
    assert shlex.split(str(error.value).splitlines()[1]) == words


def cut(path, share=0.6):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


FIRST_FILE = "data/chunk-000/file-000.parquet"


@pytest.mark.parametrize(
    ("damage", "cause", "kept"),
    [
        (lambda root: edit_cell(root / FIRST_FILE, keys.ACTIONS, 8, [np.nan] * 6), "1, 'action'.*frame 2", [0, 2]),
        (lambda root: edit_cell(root / FIRST_FILE, WRIST, 3, {"bytes": b"?"}), "0, the picture.*frame 3", [1, 2]),
        (lambda root: cut(root / f"videos/{TOP}/chunk-000/file-000.mp4", 0.85), "1, the video.*too early", [0, 2]),
        (lambda root: cut(root / f"videos/{TOP}/chunk-000/file-001.mp4", 0.1), "2, the video.*damaged", [0, 1]),
        (lambda root: (root / f"videos/{TOP}/chunk-000/file-001.mp4").unlink(), "2, the video.*missing", [0, 1]),
        (lambda root: edit_cell(root / FIRST_FILE, keys.TIMESTAMP, 8, 0.23), "1 fall between", [0, 1, 2]),
    ],
    ids=["NaN", "a broken picture", "a short video", "a broken video", "no video", "clock time"],
)
def test_a_bad_frame_is_named_by_episode_and_the_remedy_works(recorded, copy, damage, cause, kept):
    damage(copy)
    before = contents(copy)
    with pytest.raises(ValueError, match=f"episode {cause}") as error:
        spec_for(copy, scene="images")
    repaired = follow_remedy(error)
    assert contents(copy) == before
    assert spec_for(repaired, scene="images").provenance.episodes == len(kept)
    found, expected = LeRobotDataset(REPO, repaired), LeRobotDataset(REPO, recorded)
    for new, old in enumerate(kept):
        pairs = [(key, key) for key in (TOP, WRIST, keys.STATE, keys.ACTIONS)]
        assert_same_frames(found[FRAMES * new + 2], expected[FRAMES * old + 2], pairs)


@pytest.mark.slow
def test_training_goes_on_without_the_episodes_that_its_message_names(tmp_path):
    def spoil(episode, index):
        black = {TOP: np.zeros((*SIZE, 3), np.uint8)}
        return {1: {keys.TASK: " "}, 2: black | {keys.TASK: "a failed take"}}.get(episode, {})

    root = record(tmp_path / "d", joints() | {TOP: picture()}, episodes=4, given=spoil)
    edit_cell(root / FIRST_FILE, keys.STATE, 3 * FRAMES, [np.inf] * 6)
    flags, advice = [*TINY_VLA, "--policy.scene=images", "--steps=1"], []
    for cause in ("episode 3, 'observation.state' holds NaN", "task of episode 1 is empty", "black in episode 2"):
        with pytest.raises(ValueError, match=cause) as error:
            train(root, tmp_path / "run", *flags, *advice)
        advice = [word.rstrip(".") for word in str(error.value).split() if word.startswith("--dataset.")]
    assert saved_spec(train(root, tmp_path / "run", *flags, *advice)).provenance.tasks == ("lift it",)


def test_an_empty_task_gets_words(tmp_path):
    root = record(tmp_path / "d", joints() | {TOP: picture()}, 2, lambda episode, _: {keys.TASK: ""} if episode else {})
    with pytest.raises(ValueError, match="task of episode 1 is empty") as error:
        spec_for(root, scene="images")
    assert spec_for(follow_remedy(error), scene="images").provenance.tasks == ("lift it", "YOUR WORDS")


@pytest.mark.slow
def test_a_killed_recording_keeps_its_whole_episodes_and_can_go_on(recorded, copy, tmp_path):
    cut(copy / "data/chunk-000/file-001.parquet")  # LeRobot ends these two files only when a recording stops
    (copy / "meta/episodes/chunk-000/file-001.parquet").unlink()
    with pytest.raises(ValueError, match="unfinished"):
        open_dataset(REPO, copy)
    with pytest.raises(ValueError, match=r"unfinished.*Only episodes 0 to 1 can be read") as error:
        train(copy, tmp_path / "run", *TINY_VLA)
    repaired, before = follow_remedy(error), contents(copy)
    resume(repaired)
    assert contents(copy) == before
    pairs = [(key, key) for key in (TOP, keys.STATE, keys.FRAME)]
    assert_same_frames(open_dataset(REPO, repaired)[-1], LeRobotDataset(REPO, recorded)[-1], pairs)


def test_a_folder_with_nothing_to_read_is_not_looked_for_on_the_hub(copy, tmp_path):
    shutil.rmtree(copy / "videos")
    with pytest.raises(FileNotFoundError, match=r"lacks the videos.*of episodes 0 to 2"):
        train(copy, tmp_path / "run", *TINY_VLA)
    shutil.rmtree(copy / "meta/episodes")
    with pytest.raises(ValueError, match=r"unfinished.*No episode can be read"):
        train(copy, tmp_path / "run", *TINY_VLA)


def test_the_older_format_is_converted_without_an_upload(recorded, tmp_path):
    """Format 2.1 has a file for each episode. This one, like some recorders', has clock times and no indices."""
    root, source = tmp_path / "old", LeRobotDataset(REPO, recorded, episodes=[2])
    for folder in ("meta", "data/chunk-000", f"videos/chunk-000/{TOP}"):
        (root / folder).mkdir(parents=True)
    shutil.copy(recorded / f"videos/{TOP}/chunk-000/file-001.mp4", root / f"videos/chunk-000/{TOP}/episode_000000.mp4")
    columns = {key: [frame[key].tolist() for frame in source[:]] for key in (keys.STATE, keys.ACTIONS)}
    table = pa.table(columns | {keys.TIMESTAMP: 0.107 * np.arange(FRAMES)})
    pq.write_table(table, root / "data/chunk-000/episode_000000.parquet")
    (root / "meta/episodes.jsonl").write_text(json.dumps({"episode_index": 0, "tasks": ["fold"], "length": FRAMES}))
    info = {
        "codebase_version": "v2.1",
        "fps": 10,
        "total_episodes": 1,
        "chunks_size": 1000,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": joints() | {TOP: {"dtype": "video", "shape": [3, *SIZE]}},
    }
    (root / "meta/info.json").write_text(json.dumps(info))

    with pytest.raises(ValueError, match=r"older format v2\.1") as error:
        train(root, tmp_path / "run", *TINY_VLA)
    repaired = follow_remedy(error)
    assert spec_for(repaired, scene="images").provenance.tasks == ("fold",)
    assert_same_frames(LeRobotDataset(REPO, repaired)[4], source[4], [(key, key) for key in (TOP, keys.STATE)])


def test_a_state_in_several_columns_is_joined(tmp_path):
    features = {"joint_position": vector(7, ["joint_position"]), "gripper_position": vector(1), "actions": vector(8)}
    root = record(tmp_path / "d", features | {"exterior_image_1_left": picture()})
    with pytest.raises(ValueError, match=r"(?s)no 'observation.state'.*'joint_position': \[7\].*repair.*--state="):
        spec_for(root, scene="images")
    flags = [f"--repo_id={REPO}", f"--root={root}", f"--output_root={tmp_path / 'joined'}"]
    command("lerobot-vista", "repair", *flags, "--state=[joint_position,gripper_position]")
    names = [*(f"joint_position_{index}" for index in range(7)), "gripper_position"]
    assert spec_for(tmp_path / "joined", scene="images").robot.state_names == tuple(names)
    frame = open_dataset(REPO, tmp_path / "joined")[3]
    assert frame[keys.STATE].tolist() == [*frame["joint_position"].tolist(), frame["gripper_position"].item()]


def test_a_rig_needs_names_for_the_state_and_the_remedy_gives_them(copy, tmp_path):
    arms = find_arms("so101", None, SO_NAMES)
    rig_of(arms).save(tmp_path / "rig.json")
    edit_json(copy / "meta/info.json", lambda info: [info["features"][key].update(names=None) for key in joints()])
    with pytest.raises(ValueError, match="has no names") as error:
        spec_for(copy, rig=tmp_path / "rig.json")
    assert spec_for(follow_remedy(error), rig=tmp_path / "rig.json").actions.gripper_frame


def test_steps_under_the_states_names_are_not_taken_for_targets(tmp_path):
    steps = record(tmp_path / "d", joints() | {TOP: picture()}, given=lambda *_: {keys.ACTIONS: np.ones(6, np.float32)})
    actions = spec_for(steps, scene="images").actions
    assert not actions.relative_actions and not actions.commands_state


@pytest.mark.parametrize(
    ("unit", "values"),
    [
        ("radians", lambda step: [0.1 * step, 0.5 + 0.2 * step, -0.4 - 0.1 * step, 0, 0.8, 0.1, 0.01 * step]),
        ("percent", lambda step: [6 * step, -100 + 24 * step, 98 - 24 * step, -1, 50 + 8 * step, 5, 16 * step]),
    ],
)
def test_our_names_in_another_unit_are_not_read_as_degrees(tmp_path, unit, values):
    features = joints(list(FEATURE_NAMES)) | {TOP: picture(), WRIST: picture()}
    root = record(tmp_path / "d", features, given=lambda _, step: dict.fromkeys(joints(), np.float32(values(step))))
    rig = tmp_path / "rig.json"
    rig_of(piper_arm()).save(rig)
    with pytest.raises(ValueError, match="in degrees, and the dataset's joints have other units"):
        spec_for(root, rig=rig)
    with pytest.raises(SystemExit, match="other units"):
        flags = [f"--repo_id={REPO}", f"--root={root}", f"--rig={rig}", f"--output_root={tmp_path / 'copy'}"]
        command("lerobot-vista", "attach", *flags)
    assert spec_for(root, scene="images").robot.state_unit == unit

    edit_json(rig, lambda content: content["arms"]["arm"].update(unit=unit))
    actions = spec_for(root, rig=rig).actions
    assert actions.gripper_frame and actions.arm["unit"] == unit


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda features: features.pop(WRIST), "does not declare"),
        (lambda features: features.update({"observation.depth.top": ARRAY}), "lacks the columns"),
        (lambda features: features[TOP].update(names=None), "three axes"),
        (lambda features: features[keys.STATE].update(dtype="int32"), "not as a row of floats"),
    ],
)
def test_metadata_that_lerobot_would_fail_on_is_repaired(copy, edit, cause):
    edit_json(copy / "meta/info.json", lambda info: edit(info["features"]))
    with pytest.raises(ValueError, match=cause) as error:
        open_dataset(REPO, copy)
    assert open_dataset(REPO, follow_remedy(error))[2 * FRAMES][TOP].shape == (3, *SIZE)


def test_a_download_of_some_episodes_is_not_unfinished(copy):
    (copy / ".cache/huggingface/download").mkdir(parents=True)
    for path in copy.glob("[dv]*/**/file-001.*"):
        path.unlink()
    check_readable(REPO, Recording(copy))
    assert spec_for(copy, scene="images").actions.relative_actions
