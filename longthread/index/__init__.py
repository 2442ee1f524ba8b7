"""The vectors in Qdrant, and their upkeep."""
