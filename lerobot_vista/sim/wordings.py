"""The `wording` variation: each fixed instruction as no demonstration has it. A language model wrote these.

The last ones of each also name a thing that must be left alone, or give the steps in another order.
"""


def _stacking_boxes(color: str, other: str) -> tuple[str, ...]:
    return (
        f"Put the {color} box on top of the white one.",
        f"set the {color} block down on the white box",
        f"Could you pile the {color} carton onto the big white box?",
        f"The white box should have the {color} one on top.",
        f"Stack the {color} box, not the {other} one, on the white box.",
        f"Leave the {other} box alone, and put the {color} one on the white box.",
    )


def _stacking_bowls(color: str, other: str) -> tuple[str, ...]:
    return (
        f"Put the {color} bowl inside the other bowl.",
        f"pick up the {color} dish and nest it in the second one",
        f"Could you drop the {color} bowl into the other?",
        f"Stack the {color} bowl in the {other} one.",
        f"The {color} bowl goes into the {other} bowl.",
        f"Into the {other} bowl, place the {color} one.",
    )


REWORDINGS = {
    "Put the sponge on the plate.": (
        "Place the sponge onto the dish.",
        "move the yellow sponge to the white plate",
        "Leave the can alone, and set the sponge down on the plate.",
    ),
    "Stack the orange box on the white box.": _stacking_boxes("orange", "green"),
    "Stack the green box on the white box.": _stacking_boxes("green", "orange"),
    "Stack the white bowl in the other one.": _stacking_bowls("white", "orange"),
    "Stack the orange bowl in the other one.": _stacking_bowls("orange", "white"),
    "Put the plate on the mat.": (
        "Set the dish down on the placemat.",
        "move the white plate onto the green mat",
        "Place the plate, not the blue block, on the mat.",
    ),
    "Put both sponges in the tray.": (
        "Tidy the two sponges away into the tray.",
        "move the yellow and the pink sponge to the container",
        "The sponges go in the tray, and the can stays out.",
    ),
    "Open the bin and throw the trash in.": (
        "Slide the lid aside and drop the rubbish inside.",
        "get rid of the litter",
        "Put the trash in the bin, after opening it.",
    ),
    "Put the cup on the coaster, then the wand in the cup.": (
        "Set the mug on its coaster, and stand the stick in it.",
        "first the cup onto the green pad, next the wand into the cup",
        "The wand goes in the cup, once the cup is on the coaster.",
    ),
    "Stand the bottle on the coaster.": (
        "Place the bottle upright on the green pad.",
        "move the flask onto the coaster",
        "Put the bottle, not the can, on the coaster.",
    ),
    "Wipe the stain off with the sponge.": (
        "Use the sponge to clean up the spill.",
        "scrub the dark mark off the table",
        "Never mind the block, and rub the stain away with the sponge.",
    ),
}
