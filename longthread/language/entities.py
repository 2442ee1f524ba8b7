"""Keys for the named things in a text, such that two mentions of one thing share a key."""

import functools
import re
import string
import unicodedata
from collections.abc import Iterator

from longthread.language.chinese_names import HAN, chinese_names
from longthread.language.terms import STOP_WORDS, word_set
from longthread.language.tokens import vocabulary

_NEVER_NAMES = word_set("never_names")
_ALSO_NAMES = word_set("also_names")
_NOT_ACTORS = word_set("not_actors")
_FILE_ENDINGS = word_set("file_endings")

_LONGEST_KEY = 80
_HAS_HAN = re.compile(f"[{HAN}]")
_UPPER, _LOWER = "A-ZÀ-ÖØ-ÞĀ-ſΑ-ΩА-Я", "a-zß-öø-ÿĀ-ſά-ώа-я"
_LETTER = _UPPER + _LOWER
# A pattern that opens with a set of characters is scanned for far faster than one that opens with a look-behind.
_REST = rf"[{_LETTER}]{{0,30}}+(?:[-'][{_UPPER}][{_LETTER}]{{1,30}}+)?(?![{_LETTER}\d_])"
_CAPITALISED = re.compile(
    rf"[{_UPPER}](?<![{_LETTER}\d_@/\\].){_REST}(?: (?:(?:of|de|da|van|von|del|bin) )?[{_UPPER}]{_REST}){{0,7}}"
)
_OPENS_SENTENCE = re.compile(rf"(?:^|[^{_LETTER}\d,&{HAN}、 ])\s*$")
_NO_NAME_BEFORE = re.compile(r"'t\b|(?<=[A-Z])-\d|\.[a-z]{2}")  # Don't, JIRA-123, README.md
_TITLED = re.compile(r"\b(?:Mr|Mrs|Ms|Dr|Prof)\. $")
_ACTS = re.compile(
    r" (?:said|says|told|moved|lives|got|went|loves|hates|likes|ate|came|wants|asked|bought|sold|took|quit|and I)\b"
)
_HEADING = re.compile(r"\n[ \t]{0,8}#{1,6} [^\n]*|\*\*[^*\n]{1,80}(?::\*\*|\*\*(?=:| ?\n| [-–—]))")

_TECHNICAL_MARK = re.compile(r"[_@/\\.\d](?:(?<=[_@/\\.])\w|(?<=[A-Za-z]\d)|(?<=[A-Z]-\d))", re.ASCII)
_CAMEL_MARK = re.compile(r"[A-Z](?<=[a-z][A-Z])")
_IN_TOKEN = string.ascii_letters + string.digits + "_@/\\.~:+-"
_IDENTIFIER = re.compile(
    r"_*[A-Za-z][A-Za-z\d]*(?:_+[A-Za-z\d]+)+_*|[A-Za-z]*[a-z][A-Z][A-Za-z\d]*|[A-Z][A-Z\d]+-\d+|[A-Za-z]+\d[A-Za-z\d]+"
    r"|[A-Za-z]{2,}\d|[A-Za-z]{2,}(?:-[A-Za-z]+)*-[A-Za-z]*\d[A-Za-z\d]*"
)

_LOWER_IN_CHINESE = re.compile(rf"[a-z](?:(?<=[{HAN}].)|(?<=[{HAN}] .)|(?<=^.))[a-z]{{2,20}}(?= ?[{HAN}]|[,。!?]|$)")

_ENDINGS = {
    "s": ("",), "es": ("",), "ies": ("y",), "ed": ("", "e"), "ied": ("y",), "ing": ("", "e"), "ly": ("", "le"),
    "ily": ("y",), "ness": ("",), "ful": ("",), "less": ("",), "ment": ("",), "able": ("", "e"), "ation": ("e", "ate"),
    "ize": ("", "y", "e"), "ity": ("", "e"), "ive": ("", "e"), "ion": ("", "e"), "ate": ("ation",), "est": ("", "e"),
}  # fmt: skip
_PREFIXES = ("re", "un", "pre", "over", "under", "mis", "non", "sub", "auto", "multi")
_NO_NAME_ENDS_SO = re.compile(r"...(?:[st]ions?|i[sz]ing|i[sz]ed|ize|ating|ously|ally|ility|ness|ments?|ology|ical)$")
_STRETCHED = re.compile(r"(.)\1\1|^a?(?:h[ae]){2}")  # sooo, hahaha
# Short and rare tokens are mostly pieces of longer words, or words of other languages: " ana", " sam", " mia".
_RANK_LIMITS = {2: 1_500, 3: 20_000, 4: 60_000}
_PLAINLY_COMMON = 12_000  # " however" is ordinary, although " However" is commoner still


def entities(text: str) -> list[str]:
    """The distinct keys of the people, places, organisations, products, identifiers and files that a text names.

    A name of several words gives itself and its distinctive words, so that "Priya Nair" meets "Priya".
    """
    text = _plain(text)
    found = [*_capitalised(text), *_technical(text)]
    if not text.isascii() and _HAS_HAN.search(text):
        found += chinese_names(text)
        found += [word for word in _LOWER_IN_CHINESE.findall(text) if _distinctive(word)]
    keys = (_plain(name.casefold())[:_LONGEST_KEY].strip() for name in dict.fromkeys(found))
    return [key for key in dict.fromkeys(keys) if len(key) > 1]


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("’", "'")


def _never(word: str) -> bool:
    return len(word) < 2 or word in _NEVER_NAMES or word in STOP_WORDS


def _distinctive(word: str) -> bool:
    return not _never(word) and not is_ordinary(word)


def _is_name(word: str) -> bool:
    return word in _ALSO_NAMES or _distinctive(word)


@functools.cache
def _dictionary() -> tuple[frozenset[str], frozenset[str]]:
    """The words that are usually lower-case, and those that are usually capitalised.

    The bundled tokenizer vocabulary serves as the dictionary. Its tokens are ranked by how common they are, so a word
    is ordinary if it ranks better in lower case: " moving" comes before " Moving", but " John" before " john".
    """
    tokens = vocabulary("cl100k_base").items()
    ranks = {token[1:].decode(): rank for token, rank in tokens if token.startswith(b" ") and token[1:].isalpha()}
    lower = (
        word
        for word, rank in ranks.items()
        if word.islower()
        and rank < _RANK_LIMITS.get(len(word), rank + 1)
        and rank < max(ranks.get(word.title(), rank + 1), _PLAINLY_COMMON if len(word) > 4 else 0)
    )
    capitalised = (word.lower() for word in ranks if word.istitle() and word.lower() not in ranks)
    return frozenset(lower), frozenset(capitalised)


@functools.lru_cache(maxsize=50_000)
def is_ordinary(word: str) -> bool:
    """Whether a lower-case word is more likely an ordinary word than a name."""
    lower, capitalised = _dictionary()
    if word in lower or _STRETCHED.search(word) or _NO_NAME_ENDS_SO.search(word):
        return True
    if "-" in word:
        return all(is_ordinary(part) for part in word.split("-") if len(part) > 2)
    if word in capitalised and not word.endswith("ing"):
        return False
    stems = [word.removeprefix(prefix) for prefix in _PREFIXES if len(word) > len(prefix) + 3]
    for ending, replacements in _ENDINGS.items():
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) >= 3 + (ending in ("ly", "ily", "es")):
            stems += [stem + replacement for replacement in replacements]
            stems += [stem[:-1]] if stem[-1] == stem[-2] else []
    return not lower.isdisjoint(stems)


def _capitalised(text: str) -> Iterator[str]:
    headings = [match.span() for match in _HEADING.finditer(f"\n{text}\n")][::-1] if "#" in text or "**" in text else []
    for match in _CAPITALISED.finditer(text):
        run, at = match[0], match.start()
        if _never(run.lower()) or _NO_NAME_BEFORE.match(text, match.end()):
            continue
        while headings and headings[-1][1] <= at + 1:
            headings.pop()
        words = run.split()
        if run.isupper() or (headings and headings[-1][0] <= at):  # capitals say nothing here
            yield from (word for word in words if _distinctive(word.lower()))
            continue
        before = text[max(0, at - 8) : at]
        if _OPENS_SENTENCE.search(before) and not _TITLED.search(before) and not _opens_with_name(words, match):
            words = words[1:]
        yield from _names(words)


def _opens_with_name(words: list[str], match: re.Match[str]) -> bool:
    first = words[0].lower()
    if _is_name(first) or (first in ("new", "north", "south") and len(words) > 1):
        return True
    may_act = len(words) == 1 and first not in _NOT_ACTORS and not first.endswith(("s", "ing", "ly", "one", "body"))
    return may_act and bool(_ACTS.match(match.string, match.end()))


def _names(words: list[str]) -> Iterator[str]:
    """The names in a run of capitalised words."""
    name: list[str] = []
    for word in [*words, ""]:
        if (word.islower() and name) or not _never(word.lower()):
            name.append(word)
            continue
        if name and name[-1].islower():
            name.pop()
        if 0 < len(name) <= 4:
            yield " ".join(name)
        if len(name) > 1:
            yield from (part for part in name if part[0].isupper() and _is_name(part.lower()))
        name = []


def _technical(text: str) -> Iterator[str]:
    tokens: dict[str, None] = {}
    for marks in (_TECHNICAL_MARK, _CAMEL_MARK):
        end = 0
        while mark := marks.search(text, end):
            at = mark.start()
            before, after = text[max(0, at - 200) : at], text[at : at + 200]
            start = at - len(before) + len(before.rstrip(_IN_TOKEN))
            end = at + len(after) - len(after.lstrip(_IN_TOKEN))
            tokens[text[start:end].rstrip(".:/-")] = None
    for token in tokens:
        yield from _token_names(token)


def _token_names(token: str) -> list[str]:
    """The names in an unbroken token: a handle, an address, a path, a file or identifiers."""
    if "://" in token:
        host, _, path = token.partition("://")[2].removeprefix("www.").partition("/")
        return [host, f"{host}/{path}"] if path else [host]
    if "@" in token:
        return [token.removeprefix("@")]
    parts = token.replace("\\", "/").partition(":")[0 if token[1:2] != ":" else 2].split("/")
    path, base = "/".join(parts).removeprefix("./"), parts[-1]
    if "." in base and base.rpartition(".")[2].lower() in _FILE_ENDINGS:
        return [path, base]
    if len(parts) > 2 and parts[0] in ("", "~", ".", ".."):
        return [path, base] if _distinctive(base.lower()) and base[:1].isalpha() else [path]
    return [part for part in re.split(r"[/\\.:+~]", token) if _IDENTIFIER.fullmatch(part.lstrip("-")) and len(part) > 2]


_FIRST_NAME = r"([A-Z][a-z]{1,19})"
_CALLED = re.compile(
    rf"\b(?i:hi|hey|hello|thanks|thank you|dear|bye|morning|night|sorry|about you),? {_FIRST_NAME}\b(?!['’]s| [A-Z])"
    rf"|[a-z], {_FIRST_NAME}[?!]"
    r"|(?:你好|嗨|早啊|谢谢你?|晚安)[，, ]?([\u4e00-\u9fff]{2,3})[，,。！!～~]"
    r"|^([\u4e00-\u9fff]{2,3})[，,](?:你|早|在吗)"
)
_CLAIMED = re.compile(
    rf"\b(?i:my name is|my name['’]s|call me|i go by) {_FIRST_NAME}\b"
    r"|(?:我叫|叫我)([\u4e00-\u9fff]{2,3})(?:[，,。！!吧就]|$)"
)


def forms_of_address(text: str) -> tuple[list[str], list[str]]:
    """Return what the writer says that they are called, and what they call the person they are writing to."""
    claimed, called = ([m[m.lastindex or 0].casefold() for m in each.finditer(text)] for each in (_CLAIMED, _CALLED))
    named = set(entities(text)) if claimed or called else set()
    return [name for name in claimed if name in named], [name for name in called if name in named]
