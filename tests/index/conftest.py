from tests.store.conftest import open_quick, qdrant, short_waits  # noqa: F401
