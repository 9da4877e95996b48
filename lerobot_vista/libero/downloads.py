"""LIBERO's assets and LIBERO-PRO's task files, from fixed revisions of their datasets on the Hub."""

from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import snapshot_download

from ..weights.sources import LIBERO_ASSETS, LIBERO_PRO, Source

# LIBERO downloads the assets' main branch unless its cache has all of these.
_ASSET_FOLDERS = ("articulated_objects", "stable_hope_objects", "stable_scanned_objects", "turbosquid_objects")


def ensure_assets(libero_package: Path) -> None:
    """Put the meshes and textures in LIBERO's cache. A copy there or in LIBERO's package is used as it is."""
    if (libero_package / "assets").exists():
        return
    folder = Path.home() / ".cache/libero/assets"
    unfinished = folder.with_suffix(".unfinished")  # marks a download that the next run must resume

    def is_whole() -> bool:
        return all((folder / name).exists() for name in _ASSET_FOLDERS) and not unfinished.exists()

    if is_whole():
        return
    with FileLock(folder.with_suffix(".lock")):
        if is_whole():  # another env or worker has just finished
            return
        unfinished.touch()
        _download(LIBERO_ASSETS, f"Run again, or put a copy in {folder} and remove {unfinished}.", local_dir=folder)
        unfinished.unlink()


@cache
def swap_folder(suite: str) -> Path:
    """A folder with a Swap suite's `bddl_files` and `init_files`."""
    return _download(LIBERO_PRO, "Give a copy as --env.swap_dir.", allow_patterns=f"*_files/{suite}/*")


def _download(source: Source, remedy: str, **options: Any) -> Path:
    with source.downloading(remedy):
        return Path(snapshot_download(source.repo_id, repo_type="dataset", revision=source.revision, **options))
