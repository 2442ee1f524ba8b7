"""The durable queue, and the worker that runs its jobs."""
