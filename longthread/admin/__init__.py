"""Looking after an installation: keys, health, backup, moving, reindexing and purging."""
