"""Removes the tagged notes that coding agents put into the user's turns."""

import re


def without_tagged(text: str, opening: re.Pattern[str]) -> str:
    """Return the text without each <tag>...</tag> that `opening` finds. Its first group is the tag's name."""
    kept, at = [], 0
    unclosed: set[str] = set()
    for match in opening.finditer(text):
        if match.start() < at or match[1] in unclosed or len(unclosed) > 20:
            continue
        end = text.find(f"</{match[1]}>", match.end())
        if end < 0:
            unclosed.add(match[1])
        else:
            kept.append(text[at : match.start()])
            at = end + len(match[1]) + 3
    return "".join([*kept, text[at:]]).strip() if at else text
