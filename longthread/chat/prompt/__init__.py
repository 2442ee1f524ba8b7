"""The prompt that replaces a client's history: it only grows, until it is compacted."""
