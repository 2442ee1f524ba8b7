"""An invented year of chat in English and Chinese, too long for one context, and questions about its first weeks.

The scripts and their notation are in demo_history.toml. A story is told once; a topic is told many times, with
other details each time.
"""

import json
import random
import re
import tomllib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any

QUESTION = "Which medicine am I allergic to?"
LAST_SESSION = "year-end"
NOW = datetime(2025, 12, 14, 16, 30, tzinfo=UTC)

_FIRST_TOPIC_DAY = datetime(2025, 1, 22, tzinfo=UTC)
_TOPIC_DAYS = 322
_MESSAGE = re.compile(r"^([UACT]): (.*?)(?=^[UACT]: |\Z)", re.MULTILINE | re.DOTALL)
_REPEATED = re.compile(r"^\*(\d+) (.*)", re.MULTILINE)
_FIELD = re.compile(r"\$([a-z]+\d?)")
_CHOICE = re.compile(r"\{([^{}]*)\}")
_NUMBER_RANGE = re.compile(r"(\d+)-(\d+)")
_ROLES = {"U": "user", "A": "assistant", "C": "assistant", "T": "tool"}


def history() -> dict[str, list[dict[str, Any]]]:
    """Each session's OpenAI messages, oldest session first. The same on every call."""
    source = tomllib.loads((files(__package__) / "demo_history.toml").read_text(encoding="utf-8"))
    chance = random.Random(2025)
    scripts = [(story["at"], story["id"], story["script"]) for story in source["stories"]]
    scripts += [told for topic in source["topics"] for told in _tellings(topic, chance)]
    return {name: _messages(name, script, start, chance) for start, name, script in sorted(scripts)}


def _tellings(topic: dict[str, Any], chance: random.Random) -> Iterator[tuple[datetime, str, str]]:
    """A topic's sessions, spread over the year."""
    cases = [dict(zip(topic["fields"].split(), case.split(" | "), strict=True)) for case in topic.get("cases", ())]
    cases += [_drawn(topic["pools"], chance) for _ in range(topic.get("times", 0))]
    gap = _TOPIC_DAYS // len(cases)
    for number, fields in enumerate(cases):
        start = _FIRST_TOPIC_DAY + timedelta(number * gap + chance.randrange(gap), minutes=chance.randrange(480, 1200))
        yield start, f"{topic['id']}-{start:%m%d}", _filled(topic["script"], fields, start, chance)


def _drawn(pools: dict[str, str], chance: random.Random) -> dict[str, str]:
    fields: dict[str, str] = {}
    for name, pool in pools.items():
        entries = pool.split(" | ")
        chance.shuffle(entries)
        fields |= {f"{name}{number}": entry for number, entry in enumerate(entries, 1)}
    return fields


def _filled(script: str, fields: dict[str, str], start: datetime, chance: random.Random) -> str:
    def rows(match: re.Match[str]) -> str:
        count = int(match[1])
        days = [start - timedelta(3 * (count - row) - chance.randrange(3)) for row in range(count)]
        return "\n".join(
            match[2].replace("$day", f"{day:%Y-%m-%d}").replace("$n", str(row)) for row, day in enumerate(days, 1)
        )

    def pick(match: re.Match[str]) -> str:
        if limits := _NUMBER_RANGE.fullmatch(match[1]):
            return str(chance.randint(int(limits[1]), int(limits[2])))
        return chance.choice(match[1].split("|"))

    script = _FIELD.sub(lambda match: fields[match[1]], _REPEATED.sub(rows, script))
    while _CHOICE.search(script):  # innermost first
        script = _CHOICE.sub(pick, script)
    return script


def _messages(session: str, script: str, moment: datetime, chance: random.Random) -> list[dict[str, Any]]:
    messages = []
    call_id = ""
    for number, (kind, text) in enumerate(_MESSAGE.findall(script), 1):
        moment += timedelta(seconds=chance.randint(40, 300) if kind == "U" else chance.randint(2, 9))
        message = {"id": f"{session}-{number}", "created_at": moment.isoformat(), "role": _ROLES[kind]}
        body: dict[str, Any] = {"content": text.strip()}
        if kind == "C":
            name, *pairs = text.split()
            call_id = f"call_{chance.getrandbits(32):08x}"
            arguments = json.dumps(dict(pair.split("=") for pair in pairs), ensure_ascii=False)
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            body = {"content": None, "tool_calls": [call]}
        elif kind == "T":
            body["tool_call_id"] = call_id
        messages.append(message | body)
    return messages
