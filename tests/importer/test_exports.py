"""ChatGPT and Claude.ai."""

import pytest

T0 = 1_700_000_000


def node(parent, role, text=None, *, at=None, content=None, **fields):
    content = content or {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "create_time": at, "content": content, **fields}}


def chat(current, own="c1", **nodes):
    mapping = dict(sorted({"root": {"parent": None, "message": None}, **nodes}.items()))
    return {"id": own, "title": "Tea", "create_time": T0, "current_node": current, "mapping": mapping}


def branched(current):
    return chat(
        current,
        z=node("root", "user", "question", at=T0 + 1),
        a=node("z", "assistant", "first try", at=T0 + 2),
        b=node("z", "assistant", "second try", at=T0 + 3),
    )


@pytest.mark.parametrize(("current", "reply"), [("a", "first try"), (None, "second try"), ("gone", "second try")])
def test_the_visible_branch_is_taken(store, current, reply):
    report = store.take([branched(current)])
    assert store.said == [("user", "question"), ("assistant", reply)]
    assert report.skipped_by_reason == {"message on an abandoned branch": 1}
    assert store.titles == {"chatgpt-c1": "Tea"}


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: [one], lambda one: {"conversations": [one]}])
def test_bare_listed_and_wrapped_conversations(store, wrap):
    assert store.take(wrap(branched("b"))).added == 2


def test_order_follows_links_and_missing_times_are_borrowed(store):
    store.take(
        chat(
            "c",
            a=node("root", "user", "one", at=T0 + 60),
            b=node("a", "user", "two", at=T0),
            c=node("b", "assistant", "three"),
        )
    )
    assert [(m.content, m.created_at.timestamp() - T0, m.time_inferred) for m in store.messages] == [
        ("one", 60, False),
        ("two", 0, False),
        ("three", 0, True),
    ]


def test_cycles_missing_parents_and_long_chains(store):
    cycle = chat("b", "cycle", a=node("b", "user", "a"), b=node("a", "user", "b"))
    gap = chat("c", "gap", a=node("root", "user", "before", at=T0), c=node("lost", "user", "after", at=T0 + 5))
    long = chat("n1999", "long", **{f"n{n}": node(f"n{n - 1}" if n else "root", "user", "yes") for n in range(2000)})
    assert store.take([cycle, gap, long]).added == 2004
    assert [m.content for m in store.sessions["chatgpt-gap"].values()] == ["before", "after"]


def test_content_types(store):
    picture = [{"content_type": "image_asset_pointer"}, {"content_type": "audio_transcription", "text": "spoken"}, "hi"]
    report = store.take(
        chat(
            "h",
            a=node("root", "system", "secret", metadata={"is_visually_hidden_from_conversation": True}),
            b=node("a", "user", content={"content_type": "multimodal_text", "parts": picture}),
            c=node("b", "assistant", content={"content_type": "thoughts", "thoughts": [{"content": "hmm"}]}),
            d=node("c", "assistant", content={"content_type": "code", "text": "1+1"}, recipient="python"),
            e=node("d", "tool", content={"content_type": "execution_output", "text": "2"}),
            f=node("e", "user", content={"content_type": "tether_quote", "text": "I am a web page"}),
            g=node("f", "assistant", ""),
            h=node("g", "assistant", content={"content_type": "hologram"}),
        )
    )
    assert store.said == [
        ("user", "[image]\nspoken\nhi"),
        ("assistant", "python(1+1)"),
        ("tool", "2"),
        ("tool", "I am a web page"),
    ]
    assert store.messages[2].tool_call_id == store.messages[1].tool_calls[0]["id"]
    assert set(report.skipped_by_reason) == {"hidden message", "reasoning", "empty message", "content of type hologram"}


def test_citations_go_but_names_and_chinese_brackets_stay(store):
    text = '【注意】 \ue200entity\ue202["city","Oslo"]\ue201 is cold \ue200cite\ue202turn0\ue201【4†source】\ue206.'
    store.take(chat("a", a=node("root", "assistant", text)))
    assert store.said == [("assistant", "【注意】 Oslo is cold.")]


def test_custom_instructions_are_stored_once(store):
    about = {"content_type": "user_editable_context", "user_profile": "I am a vet", "user_instructions": "Be brief"}
    hidden = {"is_visually_hidden_from_conversation": True}
    chats = [
        chat("b", own, a=node("root", "user", content=about, metadata=hidden), b=node("a", "user", "hi"))
        for own in ("c1", "c2")
    ]
    store.take(chats[:1])
    store.take(chats[::-1])
    assert store.said == [("user", "hi"), ("user", "I am a vet\nBe brief"), ("user", "hi")]


def test_a_reply_that_was_edited_away_leaves_a_chat_with_custom_instructions(store):
    about = {"content_type": "user_editable_context", "user_profile": "I am a vet"}
    opening = {"a": node("root", "user", content=about), "b": node("a", "user", "hi")}
    store.take(chat("d", **opening, c=node("b", "assistant", "first try"), d=node("b", "assistant", "second try")))
    assert store.sessions.abandoned == [("chatgpt-c1", ["c"])]


def test_do_not_remember_is_honoured_unless_overridden(store):
    private = {**branched("b"), "is_do_not_remember": True}
    assert store.take(private).added == 0
    assert store.take(private, include_do_not_remember=True).added == 2


def test_a_bad_message_or_conversation_costs_only_itself(store):
    odd = chat("b", "odd", a=node("root", "user", content="not an object"), b=node("a", "user", "fine"))
    report = store.take([{"mapping": 3}, odd, 7, branched("b")])
    assert (report.added, report.failed) == (3, 3)


def turn(own, sender, text="", second=0, **fields):
    return {"uuid": own, "sender": sender, "text": text, "created_at": f"2025-01-02T03:04:0{second}.123456Z", **fields}


def claude(*turns, own="k1"):
    return {"uuid": own, "name": "Tea", "chat_messages": list(turns)}


def test_claude_blocks_win_over_the_flat_text_and_tools_are_split_out(store):
    blocks = [
        {"type": "thinking", "thinking": "private"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": None, "name": "search", "input": {"q": "tea"}},
        {"type": "tool_result", "tool_use_id": None, "content": [{"type": "text", "text": "green"}]},
        {"type": "token_budget"},
        {"type": "text", "text": "Green."},
    ]
    report = store.take(
        [claude(own="empty"), claude(turn("m", "assistant", "private Looking. Green.", content=blocks))]
    )
    assert store.said == [("assistant", 'Looking.\nsearch({"q":"tea"})'), ("tool", "green"), ("assistant", "Green.")]
    assert store.messages[1].tool_call_id == store.messages[0].tool_calls[0]["id"]
    assert [m.id for m in store.messages] == ["m", "m.1", "m.2"]
    assert store.times[0] == "2025-01-02T03:04:00.123456+00:00"
    assert (report.skipped_by_reason, report.failed) == ({"empty conversation": 1}, 0)


def test_claude_flat_text_and_attachments(store):
    flat = "One.\n```\nThis block is not supported on your current device yet.\n```\nTwo."
    document = [{"file_name": "cv.txt", "extracted_content": "I am someone else"}]
    store.take([claude(turn("a", "human", attachments=document), turn("b", "assistant", flat), turn("c", "human"))])
    assert store.said == [("user", "[file: cv.txt]\nI am someone else"), ("assistant", "One.\nTwo.")]
    assert store.messages[0].machine_written


def test_claude_branches_end_at_the_newest_leaf(store):
    root = "00000000-0000-4000-8000-000000000000"
    store.take(
        claude(
            turn("a", "human", "old", 0, parent_message_uuid=root),
            turn("c", "human", "edited", 2, parent_message_uuid=root),
            turn("d", "assistant", "new reply", 3, parent_message_uuid="c"),
            turn("b", "assistant", "old reply", 1, parent_message_uuid="a"),
        )
    )
    assert store.said == [("user", "edited"), ("assistant", "new reply")]
