"""Flat keys and values: where they are returned, and what a filter on them leaves."""

import random

import pytest

from longthread import InvalidInputError
from tests.making import assistant, framed, settle, user


def found(lt, query="invoice", **options):
    return {each.message_id for each in lt.search("ana", query, limit=500, **options).results}


def test_it_is_returned_with_sessions_messages_memories_and_passages_and_travels_in_archives(lt):
    lt.sessions.create("ana", "s", metadata={"app": "shop", "stage": "draft"})
    said = [user("The invoice is late.", id="m", metadata={"stage": "final", "cost": 1.5}), assistant("I see.")]
    assert lt.add("ana", "s", said, metadata={"stage": "sent", "客户": "周"}).notices == []
    lt.memories.remember("ana", "terms", "Net 30", metadata={"urgent": True})
    lt.import_user("bo", lt.export_user("ana"))
    for name in ("ana", "bo"):
        settle(lt, name)
        assert lt.sessions.get(name, "s").metadata == {"app": "shop", "stage": "draft"}
        own = [each.metadata for each in lt.messages(name, "s").items]
        assert own == [{"stage": "final", "客户": "周", "cost": 1.5}, {"stage": "sent", "客户": "周"}]
        assert lt.memories.recall(name, "terms").metadata == {"urgent": True}
        (passage,) = lt.search(name, "invoice", metadata={"cost": 1.5, "app": "shop"}).results
        assert passage.metadata == {"app": "shop", "stage": "final", "客户": "周", "cost": 1.5}
    assert not any("metadata" in each for each in lt.context("ana", "And?", session_id="s").messages)


def test_a_filter_finds_exactly_the_messages_that_match(lt):
    chance, values = random.Random(7), ["a", "1", 1, True, 2.5]

    def some(keys):
        return {key: chance.choice(values) for key in keys if chance.random() < 0.6}

    held = {}
    for session in map(str, range(8)):
        project, inherited = chance.choice(["p", "q", None]), some("xyz")
        lt.sessions.create("ana", session, project=project, metadata=inherited)
        said = [user(f"About the invoice {session}-{n}", id=f"{session}-{n}", metadata=some("xy")) for n in range(6)]
        lt.add("ana", session, said)
        held |= {each["id"]: (project, inherited | each["metadata"]) for each in said}
    lt.add("bo", "0", [user("About the invoice", metadata={"z": "a"})])
    settle(lt)
    sizes = set()
    for _ in range(40):
        wanted = {
            key: chance.sample(values, chance.randint(1, 3)) for key in chance.sample("xyz", chance.randint(1, 2))
        }
        project = chance.choice(["p", None])
        expected = {
            name
            for name, (own, flat) in held.items()
            if (project is None or own in (None, project))
            and all(repr(flat.get(key)) in map(repr, listed) for key, listed in wanted.items())
        }
        assert found(lt, metadata=wanted, project=project) == expected
        context = lt.context("ana", "The invoice?", project=project, filters={"metadata": wanted}, effort="thorough")
        assert {each.message_id for each in context.passages} == expected
        sizes.add(len(expected))
    assert len(sizes) > 5
    assert found(lt, metadata={"x": 1.0}) == found(lt, metadata={"x": 1}) != found(lt, metadata={"x": True})


def test_a_rare_value_is_found_below_hundreds_of_better_matches(lt):
    lt.add("ana", "s", [user(f"The late invoice number {n}", metadata={"desk": "main"}) for n in range(400)])
    lt.add(
        "ana",
        "s",
        [user("Someone once brought up an invoice, among other things.", id="rare")],
        metadata={"desk": "far"},
    )
    for number in range(60):
        lt.memories.remember("ana", f"late-invoice-{number}", "A late invoice", metadata={"desk": "main"})
    lt.memories.remember("ana", "note", "Someone wants each invoice on paper", metadata={"desk": "far"})
    settle(lt)
    context = lt.context("ana", "The late invoice number", filters={"metadata": {"desk": "far"}}, effort="thorough")
    assert [each.message_id for each in context.passages] == ["rare"]
    assert ("on paper" in (shown := framed(context, "memories")), "late-invoice" in shown) == (True, False)


def test_pinned_memories_and_instructions_stay_unless_they_have_another_value(lt):
    lt.add("ana", "s", [user("Always answer in French.")], metadata={"app": "tutor"})
    lt.memories.remember("ana", "diet", "No peanuts", pinned=True)
    lt.memories.remember("ana", "level", "Beginner", pinned=True, metadata={"app": "tutor"})
    lt.memories.remember("ana", "dinner", "Dinner is at six")
    settle(lt)

    def shown(app):
        text = framed(
            lt.context("ana", "When is dinner?", filters={"metadata": {"app": app}} if app else None), "memories"
        )
        return [word for word in ("French", "peanuts", "Beginner", "six") if word in text]

    assert shown(None) == ["French", "peanuts", "Beginner", "six"]
    assert (shown("tutor"), shown("shop")) == (["French", "peanuts", "Beginner"], ["peanuts"])


def test_a_change_to_a_session_counts_at_once(lt):
    lt.add("ana", "s", [user("The invoice is late.", id="m")])
    lt.sessions.create("ana", "s", metadata={"stage": "draft"})
    assert lt.sessions.create("ana", "s", title="Kept").metadata == {"stage": "draft"}
    lt.sessions.create("ana", "s", metadata={"paid": False})
    assert (found(lt, metadata={"stage": "draft"}), found(lt, metadata={"paid": False})) == (set(), {"m"})


PAST_LIMITS = {
    "has 33 keys, and may have 32": dict.fromkeys(map(str, range(33)), 1),
    "must be text of 1 to 64 characters": {"k" * 65: 1},
    "the key '' must": {"": 1},
    "'long' is over 512 characters": {"long": "x" * 513},
    "'deep' must be text, a finite number": {"deep": {"a": 1}},
    "'none' must be text": {"none": None},
    "'nan' must be text, a finite number": {"nan": float("nan")},
    "'big' is a number of over 64 bits": {"big": 2**64},
    "'nul' must not contain NUL": {"nul": "\0"},
    "must be an object": ["a"],
}


def test_what_is_past_a_limit_is_refused_by_name(lt):
    calls = (
        lambda given: lt.add("ana", "s", [user("Hi")], metadata=given),
        lambda given: lt.sessions.create("ana", metadata=given),
        lambda given: lt.memories.remember("ana", "k", 1, metadata=given),
        lambda given: lt.search("ana", "Hi", metadata=given),
        lambda given: lt.context("ana", "Hi", filters={"metadata": given}),
    )
    for cause, given in PAST_LIMITS.items():
        for call in calls:
            with pytest.raises(InvalidInputError, match=f"metadata: .*{cause}"):
                call(given)
    for listed in ([], list(range(257))):
        with pytest.raises(InvalidInputError, match="the list for 'k' must have 1 to 256 values"):
            lt.search("ana", "Hi", metadata={"k": listed})
    assert lt.users().items == []

    widest = {f"{number:周>64}": "😀" * 512 for number in range(32)}
    lt.add("ana", "s", [user("The invoice", id="m")], metadata=widest)
    assert found(lt, metadata=widest) == {"m"}


def test_a_messages_own_metadata_is_kept_whatever_it_holds(lt):
    given = {"usage": {"tokens": 3}, "model": "m1"}
    (notice,) = lt.add("ana", "s", [user("Hi"), user("The invoice", id="m", metadata=given)]).notices
    assert notice.startswith("messages[1].metadata") and "'usage'" in notice
    assert lt.message("ana", "s", "m").metadata == given
    assert found(lt, metadata={"model": "m1"}) == {"m"}
