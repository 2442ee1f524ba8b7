"""The whole life of a memory: noticing, changing, hiding, erasing a subject, and the profile."""
