"""The data folder. This imports no database library, so that `serve` can check it before anything slow."""

import tempfile

from longthread.errors import ConfigurationError
from longthread.settings import Settings

DATABASE_FILE = "longthread.db"


def has_data(settings: Settings) -> bool:
    """False if there is no database yet, and opening it would make one."""
    try:
        return settings.database_url is not None or (settings.data_dir / DATABASE_FILE).is_file()
    except OSError:  # opening it says why
        return True


def require_data(settings: Settings) -> None:
    """So that a mistyped folder is not taken for an empty installation."""
    if not has_data(settings):
        raise ConfigurationError(f"{settings.data_dir} holds no Longthread data. Name the folder with --data-dir.")


def check_folder(settings: Settings, *, make: bool) -> None:
    """Refuse a data folder that is needed and cannot be written to."""
    if settings.database_url and settings.qdrant_url:
        return
    folder = settings.data_dir
    try:
        if make:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=next(each for each in (folder, *folder.parents) if each.exists())).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise ConfigurationError(
            f"Cannot write to the data folder {folder}: {cause}. Choose another with --data-dir or LONGTHREAD_DATA_DIR."
        ) from None
