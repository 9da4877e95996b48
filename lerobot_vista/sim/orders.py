"""The colours and orders of `pick_named`, which are drawn anew for each episode."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

KINDS = {"block_1": "block", "block_2": "block", "ball_1": "ball", "ball_2": "ball", "cup": "cup"}  # by body
DESTINATION = "plate"
COLORS = ("red", "green", "blue", "yellow", "orange", "purple")
# Only the `pairing` variation shows these. Each of their colours is also seen on other kinds.
UNSEEN_PAIRS = {("red", "block"), ("purple", "block"), ("blue", "ball"), ("orange", "ball"), ("yellow", "cup")}

_CLEAR_MARGIN = 0.04  # metres by which a relation must hold

_USUAL_ORDERS = (
    "Put {target} on the plate.",
    "Place {target} on the plate.",
    "Pick up {target} and put it on the plate.",
    "Move {target} to the plate.",
)
_REWORDED_ORDERS = (
    "Could you set {target} down on the plate?",
    "I would like {target} on the dish, please.",
    "grab {target} and drop it onto the plate",
    "The plate is where {target} belongs.",
    "Put {target} on the plate, not {other}.",
    "Leave {other} alone, and take {target} to the plate.",
)


def draw_colors(target: str, variations: Collection[str], rng: np.random.Generator) -> dict[str, str]:
    """By body. Things of one kind differ. Under `pairing`, the target is of an unseen pair, and shares its colour with
    a thing of another kind, so that neither word is enough."""
    wanted_unseen = {target} if "pairing" in variations else set()
    while True:
        colors = {body: COLORS[rng.integers(len(COLORS))] for body in KINDS}
        pairs = {body: (colors[body], kind) for body, kind in KINDS.items()}
        are_distinct = len(set(pairs.values())) == len(pairs)
        unseen = {body for body, pair in pairs.items() if pair in UNSEEN_PAIRS}
        is_shared = list(colors.values()).count(colors[target]) > 1
        if are_distinct and unseen == wanted_unseen and (is_shared or not wanted_unseen):
            return colors


def draw_order(
    target: str,
    colors: Mapping[str, str],
    places: Mapping[str, np.ndarray],
    variations: Collection[str],
    rng: np.random.Generator,
) -> str:
    """One that fits the target alone. `places` (2,) are in the base frame, by body."""
    names = [_full_name(target, colors)]
    if "pairing" not in variations:
        names += [*_short_names(target, colors), *_relations(target, places)]
    name = names[rng.integers(len(names))]
    other = str(rng.choice([body for body in KINDS if body != target]))
    orders = _REWORDED_ORDERS if "wording" in variations else _USUAL_ORDERS
    return orders[rng.integers(len(orders))].format(target=name, other=_full_name(other, colors))


def _full_name(body: str, colors: Mapping[str, str]) -> str:
    return f"the {colors[body]} {KINDS[body]}"


def _short_names(body: str, colors: Mapping[str, str]) -> Iterator[str]:
    if list(colors.values()).count(colors[body]) == 1:
        yield f"the {colors[body]} thing"
    if _twin(body) is None:
        yield f"the {KINDS[body]}"


def _relations(body: str, places: Mapping[str, np.ndarray]) -> Iterator[str]:
    """To the other of its kind. Left and right are the arm's."""
    if (twin := _twin(body)) is None:
        return
    leftwards = places[body][1] - places[twin][1]
    if abs(leftwards) > _CLEAR_MARGIN:
        yield f"the {KINDS[body]} on the {'left' if leftwards > 0 else 'right'}"
    own_distance, twins_distance = (np.linalg.norm(places[each] - places[DESTINATION]) for each in (body, twin))
    if abs(own_distance - twins_distance) > _CLEAR_MARGIN:
        yield f"the {KINDS[body]} {'nearest to' if own_distance < twins_distance else 'farthest from'} the plate"


def _twin(body: str) -> str | None:
    return next((other for other, kind in KINDS.items() if other != body and kind == KINDS[body]), None)
