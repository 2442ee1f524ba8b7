"""The exact search, the timeline, and reading around a message."""

import json
import random
from functools import partial

import pytest

from longthread import InvalidInputError, NotFoundError
from longthread.records.base import every_item
from tests.making import assistant, calls, chatter, day, result, settle, user

pytestmark = pytest.mark.storage


def found(lt, query, **options):
    answer = lt.search("ana", query, exact=True, limit=1000, **options)
    assert answer.total == len(answer.results)
    return [each.message_id for each in answer.results]


def test_text_is_found_as_typed_in_any_case_and_script(lt):
    cases = {
        "ПРИВЕТ": "привет", "οδος": "ΟΔΟΣ", "İstanbul": "istanbul", "Straße": "STRASSE", "ÉCOLE": "école",
        "备用钥匙": "备用钥匙", "😀": "😀", "100%": "0%", "snake_case": "e_c", r"C:\temp\new": r"c:\TEMP\n",
        'say "hi"': '"HI"', "it's <b>": "'s <b", "two\nlines": "o\nl", "a.*b[0]": ".*b[",
    }  # fmt: skip
    decoys = [user(text) for text in ("1000", "snakexcase", r"C:\\temp\\new", "say hi", r"two\nlines", "ecole")]
    lt.add("ana", "s", decoys)
    for at, text in enumerate(cases):
        lt.add("ana", "s", [user(f"See {text}.", id=f"u{at}")])
        lt.add("ana", "s", [calls("c", arguments=json.dumps({"x": text})) | {"id": f"c{at}"}])
        lt.add("ana", "s", [result("c", json.dumps([text], ensure_ascii=False), id=f"r{at}")])
    for at, query in enumerate(cases.values()):
        assert found(lt, query) == [f"u{at}", f"c{at}", f"r{at}"], query
    assert len(found(lt, 'lookup({"x"')) == len(cases)
    assert found(lt, "content") == found(lt, "assistant") == []


def test_it_agrees_with_a_plain_search_of_any_text(lt):
    draw, letters = random.Random(3), 'aAiIsS\\"%_/ \n\tжЖ中é(u'
    texts = ["x" + "".join(draw.choices(letters, k=12)) for _ in range(60)]
    lt.add("ana", "s", [user(text, id=str(at)) for at, text in enumerate(texts)])
    for query in filter(str.strip, ("".join(draw.choices(letters, k=2)) for _ in range(80))):
        assert found(lt, query) == [str(at) for at, text in enumerate(texts) if query.lower() in text.lower()], query


def test_pages_are_in_time_order_and_filters_hold(lt):
    for month in (3, 1, 2):
        said = [user("A ferry", id=f"{month}a"), assistant("x " * 400 + "Ferry " + "y " * 400, id=f"{month}b")]
        said = [each | {"created_at": day(month, 1)} for each in said]
        lt.add("ana", f"s{month}", said, project=f"p{month}", metadata={"n": month})
    lt.add("bo", "s", [user("A ferry")])
    pages = [lt.search("ana", "ferry", exact=True, limit=4)]
    pages.append(lt.search("ana", "ferry", exact=True, limit=4, cursor=pages[0].next_cursor))
    assert [each.message_id for page in pages for each in page.results] == ["1a", "1b", "2a", "2b", "3a", "3b"]
    assert [(page.total, bool(page.next_cursor)) for page in pages] == [(6, True), (6, False)]
    assert pages[0].by_month == {"2025-01": 2, "2025-02": 2, "2025-03": 2}
    long = pages[0].results[1]
    assert "Ferry" in long.text and len(long.text) < 300
    assert lt.message("ana", "s1", "1b").content[long.start : long.end] == long.text
    for only in ({"project": "p2"}, {"session_id": "s2"}, {"metadata": {"n": 2}}):
        assert found(lt, "ferry", **only) == ["2a", "2b"]
    assert found(lt, "ferry", role="user", since="2025-02-01", until="2025-02-01") == ["2a"]
    assert lt.search("nobody", "ferry", exact=True).total == 0


@pytest.mark.parametrize(
    ("query", "options", "field"),
    [(" ", {}, "query"), ("x" * 1001, {}, "query"), ("x", {"cursor": "1"}, "cursor")],
    ids=["blank", "long", "cursor"],
)
def test_a_bad_request_names_its_field(lt, query, options, field):
    with pytest.raises(InvalidInputError, match=f"^{field}: "):
        lt.search("ana", query, exact=True, **options)


def test_the_total_gives_away_no_hidden_or_masked_word(lt):
    token = "ghp_x7Kq9mZt2LpV4nRw8YbC3dFh6JsA1eGu5TiO"
    lt.add("ana", "s", [user("My address is 12 Quokkaford Lane. The bell is broken.", id="said")])
    lt.add("ana", "s", [user(f"Use {token} now."), calls("c"), result("c", "DB_PASSWORD=marmalade\n")])
    lt.add("ana", "echo", [lt.context("ana", "What is my address?").messages[0]])
    assert found(lt, "quokka") == ["said"]
    lt.add("ana", "t", [user("Please forget my address.")])
    for query in ("quokka", "12 Q", "ghp_", token[-6:], "Use g", "marmalade", "PASSWORD=m"):
        assert found(lt, query) == [], query
    assert found(lt, "bell") == ["said"]


def test_around_gives_both_sides_of_a_message(lt):
    lt.add("ana", "s", chatter(12))
    lt.delete_message("ana", "s", "c5")

    def around(name, limit):
        return [each.id for each in lt.messages("ana", "s", around=name, limit=limit).items]

    assert around("c6", 5) == ["c3", "c4", "c6", "c7", "c8"]
    assert (around("c0", 3), around("c11", 3), around("c2", 1)) == (["c0", "c1", "c2"], ["c10", "c11"], ["c2"])
    with pytest.raises(NotFoundError, match="c5"):
        around("c5", 3)


def test_the_timeline_tells_each_session_of_a_period(lt):
    for month, thing in ((3, "gutter"), (1, "boiler"), (2, "fence")):
        said = [user(f"Please mend the leaking {thing} today."), assistant(f"I mended the {thing} with new parts.")]
        lt.add("ana", thing, [each | {"created_at": day(month, 1)} for each in said], project=thing * (month > 1))
    lt.add("ana", "boiler", [user("Now paint the garden shed green.", created_at=day(4, 1))])
    settle(lt)

    def ids(**options):
        return [each.id for each in every_item(partial(lt.timeline, "ana", **options))]

    assert ids() == ["boiler", "fence", "gutter"]
    assert ids(newest_first=True) == ["boiler", "gutter", "fence"]
    assert ids(since="2025-02-01", until="2025-03-01") == ["fence", "gutter"]
    assert ids(project="fence") == ["boiler", "fence"]
    assert lt.timeline("ana", limit=1, cursor=lt.timeline("ana", limit=2).next_cursor).items[0].id == "gutter"
    (january,), (april,) = lt.timeline("ana", until="2025-01-31").items, lt.timeline("ana", since="2025-04-01").items
    assert (january.first_message_at, january.last_message_at, january.messages) == (day(1, 1), day(1, 1), 2)
    assert "mended the boiler" in january.summary and "shed" not in january.summary
    assert "shed" in april.summary and "boiler" not in april.summary
