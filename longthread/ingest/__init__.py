"""The write path: adding, editing, deleting and summarising messages."""
