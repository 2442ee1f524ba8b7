"""Qdrant, embedded or as a server, behind the one interface in `index`."""
