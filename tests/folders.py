"""New data folders, copied from one that the product made. Migrating and making a shard take most of a short test."""

import tempfile
from functools import cache
from pathlib import Path

from longthread import Settings
from longthread.core import open_core
from longthread.store.folder import DATABASE_FILE
from tests.fakes import FakeEmbedder


def lay_out(settings):
    """Gives a data folder that does not exist yet the empty stores that these settings keep there."""
    elsewhere = {DATABASE_FILE: settings.database_url, "index": settings.qdrant_url}
    if settings.data_dir.exists() or all(elsewhere.values()):
        return
    settings.data_dir.mkdir(mode=0o700, parents=True)
    for name, content in _blank().items():
        if elsewhere.get(name.parts[0]):
            continue
        if content is None:
            (settings.data_dir / name).mkdir()
        else:
            with (settings.data_dir / name).open("wb") as file:
                file.write(content.start)
                file.truncate(content.size)


@cache
def _blank():
    """The content of each file, and None for a folder."""
    with tempfile.TemporaryDirectory() as folder:
        with open_core(Settings(data_dir=folder, database_url=None, qdrant_url=None), FakeEmbedder()) as core:
            core.index.get_dense([])  # makes the shard
        paths = sorted(Path(folder).rglob("*"))
        return {path.relative_to(folder): _Sparse(path.read_bytes()) if path.is_file() else None for path in paths}


class _Sparse:
    """A file without its closing zeros, of which an empty shard has 200 MB."""

    def __init__(self, content):
        self.start, self.size = content.rstrip(b"\0"), len(content)
