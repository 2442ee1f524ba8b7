"""Keys for the named things in a text, such that two mentions of one thing share a key."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator

from longthread.language.chinese_names import HAN, chinese_names, with_given_name
from longthread.language.name_lists import ALSO_NAMES, FILE_ENDINGS, NEVER_NAMES, NOT_IN_NAMES, RELATIONS
from longthread.language.tokens import vocabulary
from longthread.language.word_lists import STOP_WORDS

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
_NOT_ACTORS = RELATIONS | {"never", "even", "still", "already", "almost", "well", "life", "work", "people", "today"}
_HEADING = re.compile(r"\n[ \t]{0,8}#{1,6} [^\n]*|\*\*[^*\n]{1,80}(?::\*\*|\*\*(?=:| ?\n| [-–—]))")

_TECHNICAL_MARK = re.compile(r"[_@/\\.\d](?:(?<=[_@/\\.])\w|(?<=[A-Za-z]\d)|(?<=[A-Z]-\d))", re.ASCII)
_CAMEL_MARK = re.compile(r"[A-Z](?<=[a-z][A-Z])")
_TOKEN_START = re.compile(r"[\w@/\\.~:+-]{0,200}", re.ASCII)
_IDENTIFIER = re.compile(
    r"_*[A-Za-z][A-Za-z\d]*(?:_+[A-Za-z\d]+)+_*|[A-Za-z]*[a-z][A-Z][A-Za-z\d]*|[A-Z][A-Z\d]+-\d+|[A-Za-z]+\d[A-Za-z\d]+"
    r"|[A-Za-z]{2,}\d|[A-Za-z]{2,}(?:-[A-Za-z]+)*-[A-Za-z]*\d[A-Za-z\d]*"
)

_INTRODUCED = re.compile(
    rf" (?:named|called|name is|name's|goes by|aka|(?<=my )(?:best |little |big |old |new )?"
    rf"(?:{'|'.join(sorted(RELATIONS))}),?)"
    rf" [\"']?([{_LOWER}]{{2,20}})\b(?!'t)"
)
_OPENING_ACTOR = re.compile(
    rf"([{_LOWER}]{{3,20}})(?:'s\b| (?:just |has |is )?(?:[a-z]{{2,12}}ed|is|was|has)\b|{_ACTS.pattern})"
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
    found = [*_capitalised(text), *_lower_case(text), *_technical(text)]
    if not text.isascii() and _HAS_HAN.search(text):
        found += chinese_names(text)
        found += [word for word in _LOWER_IN_CHINESE.findall(text) if _distinctive(word)]
    return _keys(found)


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("’", "'")


def _keys(names: Iterable[str]) -> list[str]:
    keys = (_plain(name.casefold())[:_LONGEST_KEY].strip() for name in dict.fromkeys(names))
    return [key for key in dict.fromkeys(keys) if len(key) > 1]


def _never(word: str) -> bool:
    return len(word) < 2 or word in NEVER_NAMES or word in STOP_WORDS


def _distinctive(word: str) -> bool:
    return not _never(word) and not is_ordinary(word)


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
    if first in ALSO_NAMES or _distinctive(first) or (first in ("new", "north", "south") and len(words) > 1):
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
            yield from (
                part
                for part in name
                if part.lower() in ALSO_NAMES or (part[0].isupper() and _distinctive(part.lower()))
            )
        name = []


def _lower_case(text: str) -> Iterator[str]:
    """Names typed without a capital, where the words around them give them away."""
    if "my " in text or "My " in text or " name" in text or " called " in text or " goes by " in text:
        for match in _INTRODUCED.finditer(" " + text.replace("My ", "my ")):
            word = match[1]
            if _distinctive(word) or word in ALSO_NAMES or (match[0].startswith(" named") and not _never(word)):
                yield word
    if (opening := _OPENING_ACTOR.match(text)) and _distinctive(opening[1]):
        yield opening[1]


def _technical(text: str) -> Iterator[str]:
    tokens: dict[str, None] = {}
    for marks in (_TECHNICAL_MARK, _CAMEL_MARK):
        end = 0
        while mark := marks.search(text, end):
            at = mark.start()
            start = at - _extent(text[max(0, at - 200) : at][::-1], 0)
            end = _extent(text, at)
            tokens[text[start:end].rstrip(".:/-")] = None
    for token in tokens:
        yield from _token_names(token)


def _extent(text: str, at: int) -> int:
    match = _TOKEN_START.match(text, at)
    return match.end() if match else at


def _token_names(token: str) -> list[str]:
    """The names in an unbroken token: a handle, an address, a path, a file or identifiers."""
    if "://" in token:
        host, _, path = token.partition("://")[2].removeprefix("www.").partition("/")
        return [host, f"{host}/{path}"] if path else [host]
    if "@" in token:
        return [token.removeprefix("@")]
    parts = token.replace("\\", "/").partition(":")[0 if token[1:2] != ":" else 2].split("/")
    base = parts[-1]
    if "." in base and base.rpartition(".")[2].lower() in FILE_ENDINGS:
        return ["/".join(parts).removeprefix("./"), base]
    if len(parts) > 2 and parts[0] in ("", "~", ".", ".."):
        return [
            "/".join(parts).removeprefix("./"),
            *([base] if _distinctive(base.lower()) and base[:1].isalpha() else []),
        ]
    return [part for part in re.split(r"[/\\.:+~]", token) if _IDENTIFIER.fullmatch(part.lstrip("-")) and len(part) > 2]


_NAME = rf"[{_UPPER}][{_LETTER}]{{1,30}}(?: [{_UPPER}][{_LETTER}]{{1,30}}){{0,3}}"
_ALIAS_CUE = re.compile(
    r" (?:\(?(?:aka|a\.k\.a\.?|AKA|(?:also |better )?known as|nicknamed)|(?:goes|go|going) by"
    r"|calls? (?:him|her|me|them)|nickname is|(?:prefers|likes) to be called)"
    rf" [\"'“]?(?P<alias>{_NAME}|[{_LOWER}]{{2,20}})"
    rf"| \([\"'“]?(?P<bracketed>{_NAME})[\"'”]?(?: for short)?\)"
    rf"| (?:or |just )[\"'“]?(?P<short>{_NAME})[\"'”]? for short"
)
_NAME_BEFORE = re.compile(rf"(?<![{_LETTER}]){_NAME}")
_CHINESE_ALIAS = re.compile(
    r"(?:(?:[都就也们家般]|平时|可以)(?:叫|喊|称呼?)[他她它我]|管[他她它我]叫|[外绰]号|小名|昵称|英文名|又名|又叫|简称|人称)"
    r"[叫是为做作]{0,2}[ :]?[“\"「]?"
    rf"(?P<alias>{_NAME}|(?:(?![{''.join(sorted(NOT_IN_NAMES))}什啥])[{HAN}]){{2,4}})"
    rf"|\((?P<bracketed>[小老阿][{HAN}]|{_NAME})\)"
)
_MAY_BE_AN_ORDER = re.compile('(?:[就也们般]|可以)[叫喊][他她它我](?![“"「])')  # 我们叫他休息
_ALIAS_REACH = 60
_SHORT_FORMS = {
    "bob": "robert", "bobby": "robert", "bill": "william", "billy": "william", "dick": "richard", "peggy": "margaret",
    "jack": "john", "ted": "edward",
}  # fmt: skip


def aliases(text: str) -> list[tuple[str, str]]:
    """The pairs of keys, name first, that a text declares to mean the same thing."""
    text = _plain(text)
    pairs = [(_english_owner(match), match[match.lastgroup or 0]) for match in _ALIAS_CUE.finditer(text)]
    if not text.isascii() and _HAS_HAN.search(text):
        pairs += [(_chinese_owner(match), match[match.lastgroup or 0]) for match in _CHINESE_ALIAS.finditer(text)]
    keys = (_keys(pair) for pair in pairs if not _never(pair[1].lower()))
    return list(dict.fromkeys((pair[0], pair[1]) for pair in keys if len(pair) == 2))


def _english_owner(match: re.Match[str]) -> str:
    """The name that an alias belongs to, or nothing."""
    alias = match[match.lastgroup or 0]
    before = match.string[max(0, match.start() - _ALIAS_REACH) : match.start()].rpartition("\n")[2]
    if alias.islower() and not _distinctive(alias):
        return ""
    known = entities(before)
    for found in reversed(_NAME_BEFORE.findall(before)):
        words = found.split()
        for name in (" ".join(words[skip:]) for skip in range(len(words))):
            if match["bracketed"]:
                if before.endswith(name) and not _never(name.split()[0].lower()) and _abbreviates(alias, name):
                    return name
            elif name.casefold() in known:
                return name
    return known[-1] if known and alias.islower() else ""


def _abbreviates(short: str, name: str) -> bool:
    """Brackets hold many things, as in "Lisbon (Portugal)". An alias there must look like a short form."""
    if short.isupper():
        return short == "".join(word[0] for word in name.split() if word[0].isupper())
    first, short = name.split()[0].lower(), short.lower()
    if " " in short or is_ordinary(first) or len(short) > len(first):
        return False
    return _SHORT_FORMS.get(short) == first or short[:3] in first or short[:2] == first[:2]


def _chinese_owner(match: re.Match[str]) -> str:
    alias = match[match.lastgroup or 0]
    if _MAY_BE_AN_ORDER.match(match[0]) and not (entities(alias) or alias[0] in "小老阿大" or alias[0] == alias[-1]):
        return ""
    before = match.string[max(0, match.start() - _ALIAS_REACH // 2) : match.start() + (not match["bracketed"])]
    known = entities(before.rpartition("\n")[2])
    people = [key for key in known if len(with_given_name(key)) > 1] or known
    owner = max(people, key=lambda key: (before.casefold().rfind(key) + len(key), len(key)), default="")
    return owner if not match["bracketed"] or (before.endswith(owner) and not owner.isascii()) else ""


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


def names_called(text: str) -> list[str]:
    """What the writer calls the person they are writing to."""
    return _known_names(_CALLED, text)


def names_claimed(text: str) -> list[str]:
    """What the writer says that they are called."""
    return _known_names(_CLAIMED, text)


def _known_names(pattern: re.Pattern[str], text: str) -> list[str]:
    found = [name.casefold() for groups in pattern.findall(text) for name in groups if name]
    named = set(entities(text)) if found else set()
    return [name for name in found if name in named]
