"""What a study file says, and the jobs that follow from it."""

import re
import shlex
from dataclasses import dataclass, field

from ...data import keys
from ...sim.cameras import tabletop_rig
from ...sim.tasks import TASKS, variations_in
from .jobs import OUTPUT, Job

LAST = "checkpoints/last/pretrained_model"

# What a word processor or a web page puts in place of plain spaces, quotes and hyphens.
_TYPOGRAPHIC = re.compile(r"[^\S \t\r\n]|[\u200b‘’“”–—]")


@dataclass
class Method:
    # Options for lerobot-train, as typed. Each task trains its own policy.
    train: str = ""
    # With these options, `train` is for one policy on all tasks together, which is then fine-tuned on each.
    tune: str | None = None
    # An earlier method, whose field and options it has unless it gives its own.
    like: str | None = None
    # The name of the field that it reads, if any.
    field: str | None = None
    # Whether it trains on a dataset that still has depth.
    depth: bool = False


@dataclass
class ResultTable:
    title: str
    # The others are tested against the first.
    methods: list[str]
    tasks: list[str]
    variation: str = "none"


@dataclass
class Study:
    tables: list[ResultTable]
    methods: dict[str, Method]
    # Options for lerobot-train that train each field, on the demonstrations of all tasks together.
    fields: dict[str, str] = field(default_factory=dict)
    # Options for every lerobot-vista collect, lerobot-train and lerobot-eval.
    collect: str = ""
    train: str = ""
    evaluate: str = ""

    def __post_init__(self) -> None:
        for name in (*self.methods, *self.fields):
            if not re.fullmatch(r"\w[\w-]*", name):
                raise ValueError(f"{name!r} will name a folder. Use only letters, digits, _ and -.")
        for options in (self.collect, self.train, self.evaluate, *self.fields.values()):
            _check_options(options)
        for method in self.methods.values():
            _check_options(method.train)
            _check_options(method.tune or "")
        for table in self.tables:
            _require("method", table.methods, list(self.methods))
            _require("task", table.tasks, list(TASKS))
            variations_in(table.variation)
        for index, method in enumerate(self.methods.values()):
            if method.like is not None:
                _require("earlier method", [method.like], list(self.methods)[:index])
                _inherit(method, self.methods[method.like])
            if method.field is not None:
                _require("field", [method.field], list(self.fields))

    def chosen_tables(self, titles: list[str]) -> list[ResultTable]:
        """All of them, if no title is given."""
        if not titles:
            return list(self.tables)
        _require("table", titles, [table.title for table in self.tables])
        return [table for table in self.tables if table.title in titles]

    def goals(self, tables: list[ResultTable]) -> list[Job]:
        return [
            self.evaluation(method, task, table.variation)
            for table in tables
            for task in table.tasks
            for method in table.methods
        ]

    def evaluation(self, method: str, task: str, variation: str) -> Job:
        policy = self.policy(method, task)
        options = [f"--policy.path={policy.name}/{LAST}", "--env.type=vista_tabletop", f"--env.task={task}"]
        options += [f"--env.variation={variation}", *shlex.split(self.evaluate), f"--output_dir={OUTPUT}"]
        return Job(f"eval/{method}/{variation}/{task}", ("lerobot-eval", *options), (policy,))

    def policy(self, name: str, task: str) -> Job:
        method = self.methods[name]
        one_task = self._demonstrations(task)
        all_tasks = self._all_tasks()
        field = None
        if method.field is not None:
            field = self._training(f"field/{method.field}", self.fields[method.field], all_tasks)
        if not method.depth:
            one_task = _without_depth(one_task)
            all_tasks = _without_depth(all_tasks)
        if method.tune is None:
            return self._training(f"policy/{name}/{task}", method.train, one_task, field)
        shared = self._training(f"policy/{name}/all", method.train, all_tasks, field)
        return self._training(f"policy/{name}/{task}", method.tune, one_task, shared, start_flag="--policy.path")

    def _training(
        self, name: str, options: str, dataset: Job, start: Job | None = None, start_flag: str = "--policy.field"
    ) -> Job:
        """`start` makes the checkpoint that `start_flag` is given."""
        words = ["lerobot-train", f"--dataset.repo_id={_repo_id(dataset)}", f"--dataset.root={dataset.name}"]
        needs = [dataset]
        if start is not None:
            words.append(f"{start_flag}={start.name}/{LAST}")
            needs.append(start)
        words += [*shlex.split(self.train), *shlex.split(options), f"--output_dir={OUTPUT}"]
        return Job(name, tuple(words), tuple(needs))

    def _demonstrations(self, task: str) -> Job:
        options = [f"--task={task}", f"--repo_id=local/{task}", *shlex.split(self.collect), f"--root={OUTPUT}"]
        return Job(f"data/{task}", ("lerobot-vista", "collect", *options))

    def _all_tasks(self) -> Job:
        used = {task for table in self.tables for task in table.tasks}
        parts = [self._demonstrations(task) for task in TASKS if task in used]
        repo_ids = [_repo_id(part) for part in parts]
        roots = [part.name for part in parts]
        return _edit("data/all", parts, "merge", f"--operation.repo_ids={repo_ids}", f"--operation.roots={roots}")


def _inherit(method: Method, parent: Method) -> None:
    """Its own options come last, so they win."""
    method.train = f"{parent.train} {method.train}"
    method.field = method.field or parent.field
    method.like = None


def _without_depth(dataset: Job) -> Job:
    """LeRobot decodes every stream, used or not, and its own policies would ask for depth when they act."""
    streams = [keys.depth(camera) for camera in tabletop_rig(96).cameras]
    source = [f"--repo_id={_repo_id(dataset)}", f"--root={dataset.name}"]
    return _edit(f"{dataset.name}_rgb", [dataset], "remove_feature", f"--operation.feature_names={streams}", *source)


def _edit(name: str, sources: list[Job], operation: str, *options: str) -> Job:
    target = [f"--new_repo_id=local/{name.removeprefix('data/')}", f"--new_root={OUTPUT}"]
    return Job(name, ("lerobot-edit-dataset", f"--operation.type={operation}", *options, *target), tuple(sources))


def _repo_id(dataset: Job) -> str:
    return f"local/{dataset.name.removeprefix('data/')}"


def _check_options(options: str) -> None:
    if odd := _TYPOGRAPHIC.search(options):
        raise ValueError(f"The options {options!r} hold {odd[0]!r}. Type plain spaces, quotes and hyphens.")
    try:
        shlex.split(options)
    except ValueError as error:
        raise ValueError(
            f"The options {options!r} cannot be split into words ({error}). Check their quotes."
        ) from error


def _require(kind: str, names: list[str], known: list[str]) -> None:
    if not names or not set(names) <= set(known):
        raise ValueError(f"The study gives {names} for a {kind}. Choose from {known}.")
