"""The read path: from an input to a context. It starts in `pipeline`."""
