"""Importing chat files: bytes (sources) -> text -> records -> conversations (formats) -> stored sessions."""
