"""What a user asks for holds, from Python as from the command line. What they leave out counts for nothing."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import TINY_VLA, changed, command, long, settings, train
from lerobot.configs import PreTrainedConfig
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_pre_post_processors

from lerobot_vista import VistaVLAConfig, VistaVLAPolicy
from lerobot_vista.hub.cards import model_card

FENCE = [[0.2, -0.1, 0.05], [0.4, 0.1, 0.3]]
TINY_OPTIONS = {
    "preset": "nano",
    "pretrained_backbones": False,
    "scene_size": 32,
    "teacher_grid": 4,
    "phase_shares": [1, 1, 1, 1],
    "merge_target": 50,
    "device": "cpu",
}
FINE_TUNING = [
    long({}),
    long({"head_only": True}),
    long({"phase_shares": [0, 0, 0, 1]}),
    {"head_only": True, "fence": FENCE},
    {"gripper_frame": False, "skip_pauses": False},
]


def as_flags(options, prefix="--"):
    return [f"{prefix}{name}={json.dumps(value)}" for name, value in options.items()]


def saved_values(checkpoint):
    return json.loads((checkpoint / "spec.json").read_text())


def tuned_in_python(checkpoint, dataset, options, way):
    if way == "overrides":
        config = PreTrainedConfig.from_pretrained(checkpoint, cli_overrides=as_flags(options))
    else:
        config = PreTrainedConfig.from_pretrained(checkpoint)
        for name, value in options.items():
            setattr(config, name, value)
    return make_policy(config, LeRobotDataset("test/sponge", dataset).meta)


@pytest.mark.parametrize("way", ["overrides", "attributes"])
def test_fine_tuning_from_python_keeps_what_was_asked_for(checkpoint, dataset, way):
    policy = tuned_in_python(checkpoint, dataset, {"head_only": True, "fence": FENCE}, way)
    assert all(name.startswith("vla.head.") for name, weight in policy.named_parameters() if weight.requires_grad)
    assert policy.config.fence == FENCE
    shares = settings(checkpoint)["phase_shares"]  # the checkpoint's own, which count only when they are typed
    assert tuned_in_python(checkpoint, dataset, {"phase_shares": shares}, way).config.phase_shares == shares


@pytest.mark.slow
@pytest.mark.parametrize("options", FINE_TUNING, ids=str)
def test_python_and_the_command_line_fine_tune_with_the_same_spec(checkpoint, dataset, tmp_path, options):
    flags = [f"--policy.path={checkpoint}", "--steps=2", *as_flags(options, "--policy.")]
    expected = saved_values(train(dataset, tmp_path / "run", *flags))
    for way in ("overrides", "attributes"):
        assert tuned_in_python(checkpoint, dataset, options, way).spec.values() == expected


def test_python_and_the_command_line_start_with_the_same_spec(checkpoint, dataset):
    policy = make_policy(VistaVLAConfig(**TINY_OPTIONS, crop_scale=0.9), LeRobotDataset("test/sponge", dataset).meta)
    assert policy.spec.values() == saved_values(checkpoint)


def test_adapters_that_a_program_adds_leave_the_field_alone(checkpoint, dataset):
    policy = tuned_in_python(checkpoint, dataset, {}, "attributes").wrap_with_peft()
    assert policy.get_optim_params()[0]["clock"].shares == (0, 0, 0, 1)


def test_an_option_that_is_set_on_a_loaded_policy_takes_effect_or_is_refused(checkpoint):
    policy = VistaVLAPolicy.from_pretrained(checkpoint)
    policy.config.n_action_steps, policy.config.fence = 2, FENCE
    assert policy.spec.n_action_steps == 2
    assert policy.spec.bounds.fence == tuple(map(tuple, FENCE))
    assert policy.inference_copy().precision == "float32"
    policy.config.precision = "int8"
    assert policy.inference_copy().precision == "int8"
    policy.config.far = 9.0
    with pytest.raises(ValueError, match=r"\['far'\] are not those"):
        policy.inference_copy()


def test_a_fence_that_nothing_would_enforce_is_refused(plain_dataset):
    config = VistaVLAConfig(**TINY_OPTIONS, scene="images", fence=FENCE)
    meta = LeRobotDataset("test/sponge", plain_dataset).meta
    meta.features["action"]["names"] = [f"speed_{index}" for index in range(7)]
    with pytest.raises(ValueError, match="fence would have no effect"):
        make_policy(config, meta)


@pytest.mark.slow
def test_a_typed_rig_replaces_the_datasets_calibration(dataset, plain_dataset, tmp_path):
    rig = json.loads((dataset / "rig.json").read_text())
    rig["cameras"]["left"]["base_from_camera"][1][3] += 0.1
    (tmp_path / "moved.json").write_text(json.dumps(rig))
    flags = [*TINY_VLA, "--steps=4", "--policy.use_depth=false"]
    own = train(dataset, tmp_path / "own", *flags)
    replaced = train(dataset, tmp_path / "replaced", *flags, f"--policy.rig={tmp_path / 'moved.json'}")
    rig_alone = train(plain_dataset, tmp_path / "rig_alone", *flags, f"--policy.rig={tmp_path / 'moved.json'}")
    assert "field" in changed(own, replaced)
    assert not changed(replaced, rig_alone)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "message"),
    [("--policy.rig={dataset}/rig.json", "gives its own calibration"), ("--policy.restyle=false", "only acts")],
)
def test_evaluation_refuses_what_it_would_ignore(checkpoint, dataset, tmp_path, flag, message):
    env = ["--env.type=vista_tabletop", "--env.image_size=48", "--eval.n_episodes=1", "--eval.batch_size=1"]
    env += ["--eval.max_episode_steps=1", f"--output_dir={tmp_path}"]
    with pytest.raises(ValueError, match=message):
        command("lerobot-eval", f"--policy.path={checkpoint}", flag.format(dataset=dataset), *env)


def with_episodes(source, root, kinds):
    """Short episodes from the start of `source`. A "wild" one swings far out, and a "private" one has its own words."""
    original = LeRobotDataset("test/sponge", source)
    kept = [key for key in original.features if key in ("observation.state", "action") or "images.left" in key]
    features = {key: original.features[key] for key in kept if not key.endswith("_depth")}
    dataset = LeRobotDataset.create("test/sponge", 10, features, root, "vista_piper", use_videos=False)
    for kind in kinds:
        for index in range(8):
            frame = {key: original[2 * index][key].numpy() for key in features}
            frame["observation.images.left"] = frame["observation.images.left"].transpose(1, 2, 0)
            if kind != "good":
                for key in ("observation.state", "action"):
                    frame[key] = frame[key] + np.float32([8 * index, 25, 0, 0, 0, 0, 0])
            dataset.add_frame(frame | {"task": "a PRIVATE take" if kind == "private" else "lift it"})
        dataset.save_episode()
    dataset.finalize()
    shutil.copy(source / "rig.json", root)
    return root


@pytest.fixture(scope="module")
def only_good(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("only_good")
    root = with_episodes(dataset, folder / "data", ["good"])
    return train(root, folder / "run", *TINY_VLA, "--steps=4", f"--policy.rig={root / 'rig.json'}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "flag"),
    [
        ("private", "--dataset.exclude_episodes=[1]"),
        ("private", "--dataset.episodes=[0]"),
        ("wild", "--dataset.eval_split=0.5"),
    ],
)
def test_episodes_that_are_left_out_reach_no_fence_range_or_card(only_good, dataset, tmp_path, kind, flag):
    root = with_episodes(dataset, tmp_path / "data", ["good", kind])
    trained = train(root, tmp_path / "run", *TINY_VLA, "--steps=4", f"--policy.rig={root / 'rig.json'}", flag)
    assert settings(trained)["fence"] == settings(only_good)["fence"]
    assert not any("PRIVATE" in path.read_text() for path in trained.glob("*.json"))
    cards = [model_card(PreTrainedConfig.from_pretrained(path), "me/policy", {}).text for path in (trained, only_good)]
    assert cards[0] == cards[1]
    assert saved_values(trained) | {"provenance": None} == saved_values(only_good) | {"provenance": None}

    config = VistaVLAConfig(**TINY_OPTIONS, rig=str(root / "rig.json"))
    config.select_episodes([0])
    assert make_policy(config, LeRobotDataset("test/sponge", root).meta).spec.values() == saved_values(trained)


@pytest.mark.parametrize("unit", ["m", "mm"])
def test_python_trains_on_the_same_depth_in_either_unit(dataset, unit):
    frames = LeRobotDataset("test/sponge", dataset, depth_output_unit=unit)
    config = make_policy(VistaVLAConfig(**TINY_OPTIONS | {"scene_size": 48}), frames.meta).config
    preprocess, _ = make_pre_post_processors(config, dataset_stats=frames.meta.stats)
    depth = preprocess(frames[5])["observation.vista.view_depth"][0, 0]
    millimetres = LeRobotDataset("test/sponge", dataset)[5]["observation.images.left_depth"][0]
    assert depth.median() > 0.3
    torch.testing.assert_close(depth, millimetres / 1000, atol=1e-3, rtol=0)
