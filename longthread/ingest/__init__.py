"""The write path: the worker, its jobs, and the readers of chat files."""
