"""Users' text in a card."""

import re
import shlex
from collections.abc import Iterable


def text(value: object) -> str:
    """On one line, with no character that Markdown or HTML would act on."""
    return re.sub(r"[\\`*_\[\]<>|~$&#!@:]|(?<=www)\.", r"\\\g<0>", _one_line(value))


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(text, values)) or "not named"


def argument(value: object) -> str:
    """One shell word, which cannot end the code block around it."""
    return shlex.quote(_one_line(value))


def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---"] * len(header), *(map(text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _one_line(value: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())
