"""The words that limit a standing instruction to some occasions."""

import re

_CONDITION = re.compile(
    r"""\b(?:when(?:ever)?|if|unless|while|(?:every|each|any)\s?time|(?:before|after)(?=\s(?:\w+ing|you)\b))\b
        (?!\s(?:possible|needed|necessary|you\s can|you(?:'d|\s would)?\s(?:never|always))\b)
        (?<!\bas\s if)(?<!\bit\s if)[^,.;!?]+
    | ^for\s(?!the\s future|future|now|all\s(?:\w+\s)?(?:answers|replies|responses))[^,.;]+(?=,)
    | (?<![^，,后])(?!以后|今后|往后)[^，,。]{2,30}?
        (?:的时候|的话|(?<![小同及有随平暂按准])时(?![间候区])|之前|(?<![以目提从])前(?=[，,都请先要一]))
    | (?:每当|每次(?!都|回[答复])|如果|只要|凡是|涉及)[^，,。]{2,30}?(?=[，,]|都|就|请)""",
    re.VERBOSE | re.IGNORECASE,
)
_UNCONDITIONAL = re.compile(r"\b(?:always|never|from now on)\b|永远|一律|始终|总是|以后", re.IGNORECASE)


def condition_of(instruction: str) -> str | None:
    """As "when I ask about money" in "Show totals when I ask about money"."""
    found = _CONDITION.search(instruction.replace("’", "'"))
    return instruction[found.start() : found.end()].strip() if found else None


def is_unconditional(instruction: str) -> bool:
    return condition_of(instruction) is None and _UNCONDITIONAL.search(instruction) is not None
