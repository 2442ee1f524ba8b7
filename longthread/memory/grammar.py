"""The named patterns of english.toml and chinese.toml, by which a user's words are read.

Each line of a pattern is one alternative, or a comment if it starts with "#". A line
is a regular expression in which `{name}` stands for another pattern, brackets only group, and «» capture a value.
"""

import functools
import re
import tomllib
from importlib.resources import files

from longthread.language.terms import CJK

_CHARACTER, _WORD = re.compile(f"[{CJK}]"), re.compile("[A-Za-z]+")


def is_chinese(text: str) -> bool:
    """True if the text has at least as many Chinese characters as Latin words."""
    return not text.isascii() and len(_CHARACTER.findall(text)) >= max(len(_WORD.findall(text)), 1)


def pattern(name: str, text: str) -> re.Pattern[str]:
    """The pattern of that name for the language of the text."""
    return _compiled(_language(text), name)


def opens(name: str, text: str) -> bool:
    return pattern(name, text).match(text) is not None


def has(name: str, text: str) -> bool:
    return pattern(name, text).search(text) is not None


def captured(found: re.Match[str] | None) -> list[str]:
    return [each.strip() for each in found.groups() if each] if found else []


def matches(table: str, text: str) -> dict[str, re.Match[str]]:
    """The first match of each pattern in a table that the text has, by the pattern's name."""
    language = _language(text)
    found = {name: _compiled(language, f"{table}.{name}").search(text) for name in _grammar(language)[table]}
    return {name: match for name, match in found.items() if match}


@functools.lru_cache(maxsize=4096)
def plain(clause: str) -> str:
    """The clause as the patterns expect it: with short forms and a missing subject spelt out, and without fillers."""
    text = clause.replace("’", "'")
    for short, full in () if is_chinese(text) else _short_forms():
        text = short.sub(full, text)
    text = " ".join(pattern("filler", text).sub("", text).split())
    opening = pattern("opening", text).match(text)
    text = text[opening.end() if opening else 0 :].rstrip(" .!~…,;:。！，；：～")
    return next(iter(matches("elided", text)), "") + text


def _language(text: str) -> str:
    return "chinese" if is_chinese(text) else "english"


@functools.cache
def _short_forms() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(short, re.IGNORECASE), full) for short, full in _grammar("english")["short_forms"].items()]


@functools.cache
def _grammar(language: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__package__) / f"{language}.toml").read_text(encoding="utf-8"))


@functools.cache
def _compiled(language: str, name: str) -> re.Pattern[str]:
    return re.compile(_expanded(language, name), re.IGNORECASE)


def _expanded(language: str, name: str) -> str:
    table, _, key = name.rpartition(".")
    lines = [line for line in _grammar(language)[table or "patterns"][key].split("\n") if line and line[0] != "#"]
    source = re.sub(r"(?<!\\)\((?!\?)", "(?:", "|".join(lines)).replace("«", "(").replace("»", ")")
    return "(?:" + re.sub(r"\{([a-z][a-z_.]*)\}", lambda other: _expanded(language, other[1]), source) + ")"
