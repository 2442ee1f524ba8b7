"""Names of people, places and organisations in Chinese text.

The segmenter knows places and famous names, but guesses the edges of other names badly (林晓雨养, 陈思|远去, 和子涵).
It therefore only says where a person's name may start; lists of surnames and given-name characters say where it ends.
"""

import re
from collections.abc import Iterator

from longthread.language.terms import characters, word_set

_SURNAMES = characters("surnames")
_DOUBLE_SURNAMES = "欧阳|司马|上官|诸葛|司徒|皇甫|慕容|令狐|夏侯|东方|端木|公孙"
_GIVEN_NAME_CHARACTERS = characters("given_name_characters")
_NOT_IN_NAMES = characters("not_in_names")
_FAMOUS = word_set("famous")
_PLACE_ENDINGS = "州京国洲省市县"
_LONG_PLACE_ENDINGS = "山河江湖海岛湾沟峡原镇村区城寺宫园院馆路街桥门关港堡学台行司团"
_TRANSLITERATING = characters("transliterating")
_NOT_CHINESE_NAMES = word_set("not_chinese_names")

HAN = "\u4e00-\u9fff"
_RUN = re.compile(f"[{HAN}]{{2,200}}")
_QUOTED = re.compile(r"《([^《》\n]{1,40})》")
_IN_NAME, _GIVEN = f"(?:(?![{_NOT_IN_NAMES}])[{HAN}])", f"[{_GIVEN_NAME_CHARACTERS}]"
_CALLED = re.compile(
    r"(?:名叫|叫做|叫作|名字[叫是]|取名[叫为]?|起名[叫为]?|[外绰]号[叫是]?|小名[叫是]?|昵称[叫是]?|[都就]叫[他她它我]"
    rf"|(?<![尖喊大惊])叫)[“\"「]?(?!.{{0,3}}(?:[什啥车声醒起]|外卖))({_IN_NAME}{{2,4}})(?:的|(?![{HAN}]))"
)
_TITLE = "老师|医生|大夫|经理|教授|先生|女士|阿姨|叔叔|师傅|律师|教练|主任|老板|总|姐|哥"
_PERSON = re.compile(
    rf"[小老阿][{_SURNAMES}]|[小阿]{_GIVEN}|(?![向于常])[{_SURNAMES}](?:{_TITLE})"
    rf"|(?:{_DOUBLE_SURNAMES}|[{_SURNAMES}])(?P<given>{_IN_NAME}(?![明一可家][天年起直个以能里]){_GIVEN}|{_GIVEN})"
    rf"|{_GIVEN}{{2}}"
)
_LIVES_IN = ("搬到", "搬去", "搬回", "住在", "来自", "家在", "调到", "飞到", "飞往", "去过", "定居")


def chinese_names(text: str) -> Iterator[str]:
    yield from _QUOTED.findall(text)
    yield from _CALLED.findall(text)
    for run in _RUN.findall(_QUOTED.sub(" ", text)):
        yield from _in_run(run)


def _in_run(run: str) -> Iterator[str]:
    import rjieba  # Its dictionary takes 40 MB, which a history with no Chinese never needs.

    end = covered = 0
    for word, tag in rjieba.tag(run):
        at, end = end, end + len(word)
        if at < covered or word in _NOT_CHINESE_NAMES:
            continue
        listed = len(word) > 1 and rjieba.has_word(word)
        if word in _FAMOUS or (listed and _is_proper(word, tag, run[max(0, at - 3) : at])):
            yield from [word, word[:-1]] if len(word) > 2 and word[-1] in "市省县区" else [word]
            continue
        is_glued = len(word) > 1 and word[0] in (_NOT_IN_NAMES if not listed else "和跟与给")
        if listed and not (is_glued or tag.startswith("nr") or (word[0] in "小老" and word[1:] in _SURNAMES)):
            continue
        person = _PERSON.match(run, at + is_glued)
        if person and person.end() >= end - (len(word) > 2) and (len(word) > 1 or _is_plain(person)):
            covered = person.end()
            yield from [person[0], person["given"] or ""]  # Friends leave the surname out.
        if len(word) == 3 and tag.startswith("nr") and re.search(_GIVEN, word[1:]):
            yield from [word, word[1:]] if word[0] in _SURNAMES else [] if listed else [word]


def _is_plain(person: re.Match[str]) -> bool:
    """A surname that stands alone is also an ordinary word, so the rest must plainly belong to a name."""
    if not person["given"]:
        return person[0][0] in "小老阿" or len(person[0]) > 2
    return len(person[0]) > 2 and person[0][0] not in "向于常高张" and person[0][1] in _GIVEN_NAME_CHARACTERS


def _is_proper(word: str, tag: str, before: str) -> bool:
    """True if a word of the dictionary is a place, an organisation or a foreign name."""
    if not tag.startswith(("nr", "ns", "nt", "nz")):
        return False
    foreign = sum(character in _TRANSLITERATING for character in word)
    if foreign >= max(2, len(word) - 1) and (tag != "nr" or word[0] not in _SURNAMES):
        return tag != "nz" or len(word) > 2
    if tag == "ns" and (word[-1] in _PLACE_ENDINGS or before.removesuffix("了").endswith(_LIVES_IN)):
        return True
    return tag in ("ns", "nt") and len(word) > 2 and word[-1] in _LONG_PLACE_ENDINGS
