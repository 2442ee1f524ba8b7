"""Output of stored text, which must never act on the terminal."""

import re
import sys
from collections.abc import Iterable, Mapping

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda control: f"\\x{ord(control[0]):02x}", text.replace("\r\n", "\n"))


def show(text: str = "") -> None:
    print(printable(text))


def show_json(value: object) -> None:
    from longthread.records.base import to_json

    print(_CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", to_json(value)))


def show_answer(as_json: bool, answer: object, lines: Iterable[str]) -> None:
    """Print what the HTTP API would answer, or else the lines for a person."""
    if as_json:
        show_json(answer)
    else:
        sys.stdout.writelines(f"{printable(line)}\n" for line in lines)


def show_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        print(f"note: {printable(notice)}", file=sys.stderr)


def budget_line(tokens: int, budget: int, sections: Mapping[str, int]) -> str:
    spent = ", ".join(f"{name} {count:,}" for name, count in sections.items() if count)
    return f"{tokens:,} of {budget:,} tokens: {spent}"
