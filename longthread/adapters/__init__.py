"""Memory for the frameworks that agents are built with. Each module needs its framework, and only the public API."""
