"""The project that a working directory belongs to, and whether it is left out."""

from pathlib import Path

from longthread.coding.folder import digest

IGNORE_FILE = ".longthread-ignore"
_MOST_CHARS = 256


def root_of(folder: Path) -> Path:
    """Return the root of the repository, or of a linked worktree's main one. Outside any, return the folder."""
    for each in (folder, *folder.parents):
        if (git := each / ".git").is_file():
            own = each / git.read_text(errors="surrogateescape").removeprefix("gitdir:").strip()
            if (own / "commondir").is_file():  # A submodule has none.
                common = (own / (own / "commondir").read_text(errors="surrogateescape").strip()).resolve()
                return common.parent if common.name == ".git" else common
        if git.exists():
            return each
    return folder


def name_of(root: Path) -> str:
    """Return the path itself, where it can be an id."""
    if len(path := str(root)) <= _MOST_CHARS and path.isprintable():
        return path
    return f"{''.join(filter(str.isprintable, path[-200:]))}-{digest(path)}"


def is_left_out(*folders: Path) -> bool:
    return any((each / IGNORE_FILE).exists() for folder in folders for each in (folder, *folder.parents))
