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
    LONG_PLACE_ENDINGS,
    NOT_CHINESE_NAMES,
    NOT_IN_NAMES,
    ORGANISATIONS,
    PLACE_ENDINGS,
    PLACES,
    SURNAMES,
    TRANSLITERATING,
    WORDLIKE_SURNAMES,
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
_PERSON_TAGS = ("nr", "nrfg", "nrt")
_TAGS = frozenset((*_PERSON_TAGS, "ns", "nt", "nz", "x"))
_FAMOUS = PLACES | ORGANISATIONS
_OPENERS = SURNAMES | GIVEN_NAME_CHARACTERS | set("小老阿")
_LIVES_IN = ("搬到", "搬去", "搬回", "住在", "来自", "家在", "调到", "飞到", "飞往", "去过", "定居")
_DIVISIONS = "市省县区"
# Words that open with a given-name character, and follow a name more often than they end one.
_AFTER_NAMES = ("明天", "明年", "一起", "一直", "一个", "可以", "可能", "家里", "一", "可", "家")


def chinese_names(text: str) -> Iterator[str]:
    yield from _QUOTED.findall(text)
    for name in _CALLED.findall(text):
        if not _NOT_CALLED.search(name):
            yield from with_given_name(name)
    for run in _RUN.findall(_QUOTED.sub(" ", text)):
        yield from _in_run(run)


def with_given_name(name: str) -> list[str]:
    """A name, and its given name when it is a full one: friends leave the surname out."""
    surname = 2 if name[:2] in DOUBLE_SURNAMES else 1 if name[0] in SURNAMES else 0
    return [name, name[surname:]] if surname and len(name) == surname + 2 else [name]


def _in_run(run: str) -> Iterator[str]:
    import rjieba  # its dictionary takes 40 MB, which a history with no Chinese never needs

    words = rjieba.tag(run)
    end = covered = 0
    for number, (word, tag) in enumerate(words, 1):
        at, end = end, end + len(word)
        following = words[number][0] if number < len(words) else ""
        if len(word) == 2 and word[0] in "和跟与给" and len(following) > 1 and not _known(following):  # 和子|涵聊
            at, word, tag = at + 1, word[1] + following, "x"
        if at < covered or not (tag in _TAGS or word[0] in _OPENERS or word in _FAMOUS) or word in NOT_CHINESE_NAMES:
            continue
        listed = len(word) > 1 and _known(word)
        if (
            word not in _FAMOUS
            and listed
            and tag not in _TAGS
            and not (len(word) == 2 and word[0] in "小老" and word[1] in SURNAMES)
        ):
            continue
        if word in _FAMOUS or (listed and _is_proper(word, tag, run[max(0, at - 3) : at])):
            yield from _place(word)
        elif name := _person(run[at : at + 8], word, following, tag):
            covered = run.index(name, at) + len(name)
            yield from with_given_name(name)
            if len(name) == 3 and name[2] not in GIVEN_NAME_CHARACTERS and name == word and not listed:
                yield name[:2]  # the last character may be the next word: 张伟换工作


def _is_proper(word: str, tag: str, before: str) -> bool:
    """Whether a word of the dictionary is a place, an organisation or a foreign name."""
    foreign = sum(character in TRANSLITERATING for character in word)
    if foreign >= max(2, len(word) - 1) and (tag != "nr" or word[0] not in SURNAMES):
        return tag != "nz" or len(word) > 2
    if tag == "ns" and (word[-1] in PLACE_ENDINGS or before.removesuffix("了").endswith(_LIVES_IN)):
        return True
    return tag in ("ns", "nt") and len(word) > 2 and word[-1] in LONG_PLACE_ENDINGS


def _place(name: str) -> list[str]:
    return [name, name[:-1]] if len(name) > 2 and name[-1] in _DIVISIONS else [name]


@functools.lru_cache(maxsize=50_000)
def _known(word: str) -> bool:
    import rjieba

    return bool(rjieba.has_word(word))


def _person(text: str, word: str, following: str, tag: str) -> str | None:
    """The person's name that opens the text, given its first two words by the segmenter."""
    guessed = len(word) > 1 and not _known(word)
    if guessed and word[0] in NOT_IN_NAMES:
        text, word = text[1:], word[1:]
    if len(text) < 2:
        return None
    if text[:2] in DOUBLE_SURNAMES and (given := _given(text[2:], False)):
        return text[:2] + given
    if nickname := _nickname(text, word, following):
        return nickname
    if len(word) > 1 and not guessed and tag not in _PERSON_TAGS:
        return None
    if text[0] in SURNAMES and (name := _full_name(text, word, following, tag)):
        return name
    if guessed and tag == "nr" and len(word) == 3 and word[0] in WORDLIKE_SURNAMES and _given(word[1:], False):
        return word if word[2] not in NOT_IN_NAMES else word[:2]
    if len(word) > 1 and (guessed or len(word) == 2) and GIVEN_NAME_CHARACTERS.issuperset(text[:2]):
        return text[:2]
    return word if guessed and len(word) > 1 and _is_proper(word, tag, "") else None


def _given(text: str, sure: bool) -> str:
    """The given name that opens the text. A first character outside the list needs other grounds."""
    if not text or text[0] in NOT_IN_NAMES or not (sure or text[0] in GIVEN_NAME_CHARACTERS):
        return ""
    return text[:2] if text[1:2] in GIVEN_NAME_CHARACTERS else text[0]


def _nickname(text: str, word: str, following: str) -> str | None:
    """小王, 老张, 阿杰; 王老师, 李姐."""
    if text[0] in "小老阿" and (len(word) > 1 or following[1:] in ("", "家")):
        return text[:2] if text[1] in SURNAMES or (text[0] != "老" and text[1] in GIVEN_NAME_CHARACTERS) else None
    title = _TITLE.match(text, 1) if text[0] in SURNAMES and text[0] not in "向于常" else None
    return text[: title.end()] if title and title.end() in (len(word), len(word + following)) else None


def _full_name(text: str, word: str, following: str, tag: str) -> str | None:
    if len(word) == 1:  # a surname alone is also an ordinary word, so the rest must be plainly a given name
        likely = sum(character in GIVEN_NAME_CHARACTERS for character in following) + (tag == "nr")
        plain = len(following) == 2 and likely >= 2 and NOT_IN_NAMES.isdisjoint(following)
        return word + following if plain and text[0] not in "向于常高张" else None
    if text[2:4] in _AFTER_NAMES and len(text) > 3:
        return text[:2] if _given(text[1], False) else None
    if len(word) > 2 and _known(word):
        return word if len(word) == 3 and not GIVEN_NAME_CHARACTERS.isdisjoint(word[1:]) else None
    given = _given(text[1:], len(word) > 2 or (tag == "nr" and following in GIVEN_NAME_CHARACTERS))
    if len(word) == 2 and len(given) == 2 and len(following) > 1 and following[1] not in NOT_IN_NAMES:
        given = given[0]  # 张伟|明天
    if len(word) == 2 and following in _AFTER_NAMES:
        given = given[:1]
    if len(word) > 2 and len(given) == 1 and word[2] not in NOT_IN_NAMES:
        given = word[1:3]
    return text[0] + given if given else None
