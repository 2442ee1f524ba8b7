"""The inspector: a page at /ui, and the routes that it needs beyond the rest of the API."""
