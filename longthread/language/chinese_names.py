"""Names of people, places and organisations in Chinese text.

The segmenter knows places and famous names, but guesses the edges of other names badly (林晓雨养, 陈思|远去, 和子涵).
It therefore only says where a person's name may start; lists of surnames and given-name characters say where it ends.
"""

import functools
import re
from collections.abc import Iterator

from longthread.language.name_lists import (
    DOUBLE_SURNAMES,
    GIVEN_NAME_CHARACTERS,
    NOT_CHINESE_NAMES,
    NOT_IN_NAMES,
    SURNAMES,
)

HAN = "\u4e00-\u9fff"
_RUN = re.compile(f"[{HAN}]{{2,200}}")
_NAME_CHARACTER = f"(?:(?![{''.join(sorted(NOT_IN_NAMES))}])[{HAN}])"
_QUOTED = re.compile(r"《([^《》\n]{1,40})》")
_CALLED = re.compile(
    rf"(?:名叫|叫做|叫作|名字[叫是]|取名[叫为]?|起名[叫为]?|[外绰]号[叫是]?|小名[叫是]?|昵称[叫是]?|[都就]叫[他她它我]|(?<![尖喊大惊])叫)"
    rf"[“\"「]?({_NAME_CHARACTER}{{2,4}})(?:的|(?![{HAN}]))"
)
_NOT_CALLED = re.compile("什|啥|外卖|车|声|醒|起|救护")
_TITLE = re.compile("老师|医生|大夫|经理|教授|先生|女士|阿姨|叔叔|师傅|律师|教练|主任|老板|总|姐|哥")
_PERSON_TAGS = ("nr", "nrfg", "nrt", "x")
_NAMED_TAGS = ("ns", "nt", "nrt")
_DIVISIONS = "市省县区"


def chinese_names(text: str) -> Iterator[str]:
    yield from _QUOTED.findall(text)
    for name in _CALLED.findall(text):
        if not _NOT_CALLED.search(name):
            yield from with_given_name(name)
    for run in _RUN.findall(text):
        yield from _in_run(run)


def with_given_name(name: str) -> list[str]:
    """A name, and its given name when it is a full one: friends leave the surname out."""
    surname = 2 if name[:2] in DOUBLE_SURNAMES else 1 if name[0] in SURNAMES else 0
    return [name, name[surname:]] if surname and len(name) == surname + 2 else [name]


def _in_run(run: str) -> Iterator[str]:
    import rjieba  # its dictionary takes 40 MB, which a history with no Chinese never needs

    words = rjieba.tag(run)
    at = covered = 0
    for number, (word, tag) in enumerate(words):
        if at >= covered and (tag in _PERSON_TAGS or tag in _NAMED_TAGS or _may_open_name(word)):
            following = words[number + 1][0] if number + 1 < len(words) else ""
            if name := _name_at(run[at : at + 8], word, tag, following):
                covered = run.index(name, at) + len(name)
                yield from with_given_name(name) if tag not in _NAMED_TAGS or name != word else _place(name)
        at += len(word)


def _may_open_name(word: str) -> bool:
    return word[0] in SURNAMES or word[0] in "小老阿" or word[0] in GIVEN_NAME_CHARACTERS


def _place(name: str) -> list[str]:
    return [name, name[:-1]] if len(name) > 2 and name[-1] in _DIVISIONS else [name]


@functools.lru_cache(maxsize=50_000)
def _known(word: str) -> bool:
    import rjieba

    return bool(rjieba.has_word(word))


def _name_at(text: str, word: str, tag: str, following: str) -> str | None:
    """The name that opens the text, given its first two words by the segmenter."""
    if word in NOT_CHINESE_NAMES:
        return None
    guessed = len(word) > 1 and not _known(word)
    if guessed and word[0] in NOT_IN_NAMES:
        text, word = text[1:], word[1:]
    if len(text) < 2:
        return None
    if text[:2] in DOUBLE_SURNAMES and (given := _given(text[2:], True)):
        return text[:2] + given
    if len(word) > 1 and not guessed and tag not in _PERSON_TAGS:
        return word if tag in _NAMED_TAGS else None
    if nickname := _nickname(text, word, following):
        return nickname
    if text[0] in SURNAMES and (name := _full_name(text, word, following)):
        return name
    if len(word) == 1:
        return None
    if not guessed:
        return word if len(word) > 2 or word[0] in SURNAMES or GIVEN_NAME_CHARACTERS.issuperset(word) else None
    if GIVEN_NAME_CHARACTERS.issuperset(text[:2]) or text[0] == text[1]:
        return text[:2] if text[0] not in NOT_IN_NAMES else None
    return word if tag in _NAMED_TAGS and NOT_IN_NAMES.isdisjoint(word) else None


def _given(text: str, sure: bool) -> str:
    """The given name that opens the text. A first character outside the list needs other grounds."""
    if not text or text[0] in NOT_IN_NAMES or not (sure or text[0] in GIVEN_NAME_CHARACTERS):
        return ""
    return text[:2] if text[1:2] in GIVEN_NAME_CHARACTERS else text[0]


def _nickname(text: str, word: str, following: str) -> str | None:
    """小王, 老张, 阿杰; 王老师, 李姐."""
    if text[0] in "小老阿" and (len(word) > 1 or len(following) == 1):
        return text[:2] if text[1] in SURNAMES or (text[0] != "老" and text[1] in GIVEN_NAME_CHARACTERS) else None
    title = _TITLE.match(text, 1) if text[0] in SURNAMES and text[0] not in "向于常" else None
    return text[: title.end()] if title and title.end() in (len(word), len(word + following)) else None


def _full_name(text: str, word: str, following: str) -> str | None:
    if len(word) == 1:  # a surname alone is also an ordinary word, so the rest must be plainly a given name
        plain = len(following) == 2 and GIVEN_NAME_CHARACTERS.issuperset(following) and text[0] not in "向于常高张"
        return word + following if plain else None
    if len(word) > 2 and _known(word):
        return word
    given = _given(text[1:], len(word) > 2)
    if len(word) == 2 and len(given) == 2 and len(following) > 1 and following[1] not in NOT_IN_NAMES:
        given = given[0]  # 张伟|明天
    if len(word) == 2 and following in (
        "明天",
        "明年",
        "一起",
        "一直",
        "一个",
        "可以",
        "可能",
        "家里",
        "一",
        "可",
        "家",
    ):
        given = given[:1]
    if len(word) > 2 and len(given) == 1 and word[2] not in NOT_IN_NAMES:
        given = word[1:3]
    return text[0] + given if given else None
