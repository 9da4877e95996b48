"""`pick_named`, and instructions that no demonstration has. Orders are read here from their words alone."""

import re

import numpy as np
import pytest

from lerobot_vista.sim import shapes
from lerobot_vista.sim.expert import Expert
from lerobot_vista.sim.tabletop import Tabletop
from lerobot_vista.sim.tasks import TASKS

COLORS = ("red", "green", "blue", "yellow", "orange", "purple")


def episodes(task, variation="none", count=20):
    table = Tabletop(task, 16, variation)
    for seed in range(count):
        table.reset(np.random.default_rng(seed))
        yield table


def pair_of(table, body):
    """Its colour, as it is drawn, and its kind."""
    model = table.world.model
    drawn = model.geom_rgba[model.body(body).geomadr[0], :3]
    (color,) = (color for color in COLORS if np.allclose(shapes.rgb(color), drawn))
    return color, body.split("_")[0]


def meant(table):
    """Every body that the order fits."""
    order = re.sub(r", not .*|^Leave .* alone", "", table.instruction)
    words = set(re.findall(r"\w+", order))
    bodies = [body for body in table.things if body != "plate"]
    for index, vocabulary in enumerate([COLORS, ("block", "ball", "cup")]):
        if said := words.intersection(vocabulary):
            bodies = [body for body in bodies if pair_of(table, body)[index] in said]
    places = {body: table.world.data.body(body).xpos for body in table.things}
    distances = {body: np.linalg.norm(place - places["plate"]) for body, place in places.items()}
    if words & {"left", "right"}:
        return [(max if "left" in words else min)(bodies, key=lambda body: places[body][1])]
    if words & {"farthest", "nearest"}:
        return [(max if "farthest" in words else min)(bodies, key=distances.get)]
    return bodies


@pytest.mark.parametrize("variation", ["none", "wording", "pairing,position"])
def test_an_order_fits_the_target_and_nothing_else(variation):
    for table in episodes("pick_named", variation):
        assert meant(table) == [table.moves[0].item], table.instruction


def test_pairing_names_pairs_that_no_other_episode_shows_although_it_shows_each_word():
    seen = {pair_of(table, body) for table in episodes("pick_named") for body in table.task.goals}
    for table in episodes("pick_named", "pairing", 8):
        color, kind = pair_of(table, table.moves[0].item)
        assert (color, kind) not in seen and f"the {color} {kind}" in table.instruction
        assert color in dict(seen) and any(kind in pair for pair in seen)
        assert [pair_of(table, body)[0] for body in table.task.goals].count(color) > 1


@pytest.mark.parametrize("task", TASKS)
def test_wording_changes_the_instruction_to_an_unseen_one_and_nothing_else(task):
    usual_orders, new_orders = set(), set()
    for usual, reworded in zip(episodes(task, count=8), episodes(task, "wording", 8), strict=True):
        assert usual.moves == reworded.moves
        assert np.array_equal(usual.world.data.qpos, reworded.world.data.qpos)
        assert np.array_equal(usual.world.model.geom_rgba, reworded.world.model.geom_rgba)
        usual_orders.add(usual.instruction)
        new_orders.add(reworded.instruction)
    assert len(new_orders) > 1 and not usual_orders & new_orders


def test_putting_every_thing_on_the_plate_is_no_success():
    (table,) = episodes("pick_named", count=1)
    (move,) = table.moves
    expert = Expert(table.world, table.moves)
    for _ in range(80):
        table.step(expert.act())
    assert table.succeeded
    plate, item = (table.world.data.body(name).xpos for name in ("plate", move.item))
    table.world.place(move.rivals[0], np.array([plate[0] + 0.042, item[1], 0.013]), yaw=0)
    table.step(table.world.state)
    assert table.world.touching(move.item, "plate") and not table.succeeded


def test_only_pick_named_has_pairs():
    with pytest.raises(ValueError, match="place_sponge has no variation 'pairing'"):
        Tabletop("place_sponge", variation="light,pairing")
