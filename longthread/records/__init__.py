"""Plain values that cross the boundaries between layers. Nothing here does I/O."""
