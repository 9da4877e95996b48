"""`lerobot-vista COMMAND --name=value ...`: one module a command, each with a `Config` and a `run`."""

import argparse
import importlib
import sys

import draccus
from draccus.utils import DraccusException

COMMANDS = {
    "bench": "time planning and training, beside SmolVLA",
    "collect": "record scripted demonstrations in simulation",
    "demo": "collect, train nano and evaluate it, all in simulation",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="lerobot-vista", description="VistaVLA for LeRobot")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    chosen, flags = parser.parse_known_args()
    prog = f"{parser.prog} {chosen.command}"
    try:
        command = importlib.import_module(f".{chosen.command}", __name__)
        command.run(draccus.parse(command.Config, args=flags, prog=prog))
    except (DraccusException, ValueError, OSError, ModuleNotFoundError) as error:
        cause = error.__cause__ if isinstance(error, DraccusException) else None
        sys.exit(f"{prog}: {cause or error}")
