"""Several recordings as one dataset, since `lerobot-train` opens only one: demonstrations, and corrections of them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from lerobot.datasets import LeRobotDatasetMetadata

from ..rig import Rig
from . import keys
from .attaching import Attachment, differing_features
from .columns import Columns, as_array
from .corrections import CORRECTION, INTERVENTION, RIG_FILE, corrected_stretches, has_interventions, within_limits
from .opening import check_readable
from .recording import Episode, Recording, VideoClip
from .remedies import named_episodes
from .staging import staged
from .writing import EpisodeWriter

_CONTENTS = "joined.txt"  # says where each episode is from
_RULES = 1  # raise it when the same recordings would be joined differently


class _Part:
    """One recording. It keeps its own calibration if it has any, because cameras move between days."""

    def __init__(self, repo_id: str, root: Path, shared_rig: Path | None) -> None:
        self.recording = Recording(root)
        check_readable(repo_id, self.recording)
        if not all(episode.is_on_disk for episode in self.recording.episodes):
            raise FileNotFoundError(f"{root} is only partly downloaded. Fetch the rest with hf download.")
        self.columns = Columns(LeRobotDatasetMetadata(repo_id, root))
        for key in (keys.STATE, keys.ACTIONS):
            if key not in self.columns.features:
                raise self.columns.missing(key)
        self.action_key = self.columns.stored_keys[keys.ACTIONS]
        self.features: dict[str, dict[str, Any]] = dict(self.columns.meta.features)
        rig_file = root / RIG_FILE if (root / RIG_FILE).is_file() else shared_rig
        self.rig_file = None if self.is_calibrated else rig_file
        self._rig = self.rig_file and Rig.load(self.rig_file)
        self._attachment: Attachment | None = None

    @property
    def is_calibrated(self) -> bool:
        return any(map(keys.is_calibration, self.features))

    def attach(self, store_arms: bool) -> None:
        if self._rig:
            self._attachment = Attachment(self.columns, self._rig, store_arms)
            self.features = self._attachment.features

    def write(self, writer: EpisodeWriter, action_ranges: np.ndarray) -> int:
        """Returns how many episodes it gave."""
        count = 0
        for episode in self.recording.episodes:
            frames = self.recording.frames(episode)
            columns = {key: as_array(frames[key]) for key in (self.columns.stored_keys[keys.STATE], self.action_key)}
            columns |= self._attachment.columns(episode.index) if self._attachment else {}
            tasks = self.recording.frame_tasks(episode)
            if not has_interventions(self.features):
                writer.add(replace(episode, labels={CORRECTION: False} | episode.labels), columns, tasks)
                count += 1
                continue
            if self._rig:
                names = self.features[self.action_key].get("names") or []
                columns[self.action_key] = within_limits(columns[self.action_key], list(names), self._rig)
            is_corrected = as_array(frames[INTERVENTION])[:, 0]
            for rows in corrected_stretches(is_corrected, as_array(frames[self.action_key]), action_ranges):
                correction = self._stretch(episode, rows)
                cut = {key: values[rows] for key, values in columns.items()}
                cut[keys.TIMESTAMP] = np.arange(correction.length) / self.recording.fps
                writer.add(correction, cut, tasks[rows], first_frame=rows.start)
                count += 1
        return count

    def _stretch(self, episode: Episode, rows: slice) -> Episode:
        start, end = rows.start / self.recording.fps, rows.stop / self.recording.fps
        clips = {key: VideoClip(clip.path, clip.start + start, clip.start + end) for key, clip in episode.clips.items()}
        return replace(episode, length=rows.stop - rows.start, clips=clips, labels={CORRECTION: True})


def join(repo_id: str, roots: Sequence[Path], shared_rig: Path | None) -> tuple[Path, str]:
    """A folder beside the first recording, which is written only once, and lines that say what it holds.

    `shared_rig` calibrates the recordings that have no calibration of their own.
    """
    roots = [root.resolve() for root in roots]
    if len(set(roots)) < len(roots):
        raise ValueError(f"--dataset.root names a folder twice: {list(map(str, roots))}. Name each once.")
    parts = [_Part(repo_id, root, shared_rig) for root in roots]
    output = roots[0].with_name(f"{roots[0].name}_joined_{_fingerprint(parts)}")
    with FileLock(roots[0].with_name(f".{roots[0].name}.vista-joining")):  # each process of a run comes here
        if not output.exists():
            with staged(output) as draft:
                lines = list(_write(parts, draft.folder))
                (draft.folder / _CONTENTS).write_text("\n".join(lines) + "\n")
    return output, (output / _CONTENTS).read_text().strip()


def _write(parts: list[_Part], folder: Path) -> Iterator[str]:
    _calibrate(parts)
    features = _shared_features(parts)
    if left_out := sorted({key for part in parts for key in part.features} - {*features, INTERVENTION}):
        yield f"Left out, because not every recording has them: {left_out}."
    actions = np.concatenate([as_array(part.columns.table([part.action_key]).column(0)) for part in parts])
    action_ranges = np.nanmax(actions, 0) - np.nanmin(actions, 0)

    total = 0
    for part in parts:
        root = part.recording.root
        writer = EpisodeWriter(folder, part.recording, features)
        count = part.write(writer, action_ranges)
        if not count:
            raise ValueError(
                f"{root} holds no correction in which the arm moves, and a policy should not imitate its own frames. "
                "Leave it out of --dataset.root."
            )
        writer.finish()
        source = f"the corrections in {root}" if has_interventions(part.features) else root
        rig = f", calibrated by {part.rig_file}" if part.rig_file else ""
        yield f"{named_episodes(range(total, total + count)).capitalize()}: {source}{rig}."
        total += count


def _calibrate(parts: list[_Part]) -> None:
    for part in parts:
        part.attach(store_arms=False)
    if any(keys.ARMS in part.features for part in parts):
        for part in parts:
            part.attach(store_arms=True)
    lacking = [str(part.recording.root) for part in parts if not part.is_calibrated]
    if 0 < len(lacking) < len(parts):
        raise ValueError(
            f"{lacking} have no calibration, and the other recordings do. Pass the rig that they were recorded with "
            f"as --policy.rig, or copy it into each of those folders as {RIG_FILE}."
        )


def _shared_features(parts: list[_Part]) -> dict[str, dict[str, Any]]:
    """Depth and extra columns may be missing from some recordings. Cameras and calibration may not."""
    first = parts[0]
    shared = {key for key in first.features if all(key in part.features for part in parts)} - {INTERVENTION}
    needed = {key for part in parts for key in part.columns.cameras.values()}
    needed |= {key for part in parts for key in part.features if keys.is_calibration(key) or key == part.action_key}
    for part in parts[1:]:
        ours, theirs = ({key: each.features.get(key, {}) for key in shared | needed} for each in (first, part))
        if differing := differing_features(first.recording, ours, part.recording, theirs):
            raise ValueError(
                f"{part.recording.root} cannot be trained on with {first.recording.root}: they differ in {differing}. "
                "Record both with the same robot, cameras, rate and video options."
            )
    return {key: feature for key, feature in first.features.items() if key in shared}


def _fingerprint(parts: list[_Part]) -> str:
    """It changes when a recording is resumed or edited, or a rig is."""
    digest = hashlib.sha256(str(_RULES).encode())
    for part in parts:
        root = part.recording.root
        for path in sorted(path for kind in ("meta", "data", "videos") for path in (root / kind).rglob("*.*")):
            digest.update(repr((str(path), path.stat().st_size, path.stat().st_mtime_ns)).encode())
        digest.update(part.rig_file.read_bytes() if part.rig_file else b"")
    return digest.hexdigest()[:8]
