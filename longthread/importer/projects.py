"""Which project a folder belongs to. Hooks and imports both ask here, so they agree, and so it is light."""

import hashlib
from pathlib import Path

_IGNORE_FILE = ".longthread-ignore"
_MOST_CHARS = 256


def digest(*parts: object, size: int = 10) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=size).hexdigest()


def project_of(folder: Path) -> tuple[str, bool]:
    """Name a folder's project, and say whether it is left out. The name is its path, if that can be an id."""
    name = str(root := _root(folder := folder.resolve()))
    if len(name) > _MOST_CHARS or not name.isprintable():
        name = f"{''.join(filter(str.isprintable, name[-200:]))}-{digest(name)}"
    return name, any((each / _IGNORE_FILE).exists() for start in (folder, root) for each in (start, *start.parents))


def _root(folder: Path) -> Path:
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
