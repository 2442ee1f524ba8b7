"""Seeded properties: importing is repeatable and loses nothing, and no damage to a file raises."""

import gzip
import json
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.importer import documents, session_writer
from tests.importer import (
    test_api_logs,
    test_chat_apps,
    test_coding_agents,
    test_exports,
    test_message_lists,
    test_sources,
    test_tables,
    test_transcripts,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "role", "id"]), inner),
    max_leaves=5,
)
SAMPLES = [
    [test_exports.branched(None)],
    [test_exports.claude(test_exports.turn("a", "human", "hi", content=test_transcripts.use("a")))],
    test_transcripts.TRANSCRIPT,
    test_transcripts.ROLLOUT,
    test_message_lists.EVENTS,
    [{"agent_states": {"helper": test_message_lists.COPY}}],
    [{"peer": test_message_lists.history("Maya", "assistant", "user")}],
    [{"system": "s", "id": 1, "title": "t", "messages": test_message_lists.history("Maya", "user", "assistant")}],
    [{"conversations": [{"from": "human", "value": "hi"}], "chosen": {"from": "gpt", "value": "yes"}}],
    [{"type": "ai", "data": {"content": "hi", "additional_kwargs": {"tool_calls": [test_message_lists.CALL]}}}],
    [{"id": "a", "full_context": test_message_lists.CHAT, "memo": None}],
    *([sample] for sample in (test_chat_apps.DEEPSEEK, test_chat_apps.OPEN_WEBUI, test_chat_apps.LIBRECHAT)),
    test_coding_agents.CURSOR,
    test_coding_agents.GEMINI,
    [test_coding_agents.OPENCODE],
    test_api_logs.CHAIN,
]
FILES = [json.dumps(sample, indent=1).encode() for sample in SAMPLES]
FILES += ["\n".join(map(json.dumps, sample)).encode() for sample in SAMPLES]
FILES += [test_tables.TABLE.encode(name) for name in ("utf-8", "gbk", "utf-16")]
FILES += [gzip.compress(FILES[0], mtime=0), test_sources.zipped({"a.json": FILES[1]}), b"messages:\n- role: user\n"]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def check_twice(store, data):
    first = store.take(data)
    assert first.added == len(store.messages)
    assert first.added or first.failed
    assert store.take(data).added == 0
    first.model_dump_json()


@settings(seeded, max_examples=400)
@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=False), values, st.booleans())
def test_any_field_may_have_any_value(new_store, sample, random, value, as_lines):
    sample = json.loads(json.dumps(sample))
    parent, key = random.choice(list(places(sample)))
    parent[key] = value
    check_twice(new_store(), "\n".join(map(json.dumps, sample)) if as_lines else json.dumps(sample))


@settings(seeded, max_examples=400)
@given(st.sampled_from(FILES), st.floats(0, 1), st.sampled_from([0, 1, 7, 10**6]), st.binary(max_size=4))
def test_any_bytes_may_be_damaged(new_store, data, where, removed, inserted):
    at = int(where * len(data))
    check_twice(new_store(), data[:at] + inserted + data[at + removed :])


@seeded
@given(st.lists(values, max_size=6), st.integers(1, 20), st.sampled_from([None, 1]))
def test_a_file_reads_alike_through_any_window(new_store, items, window, indent):
    store, text = new_store(), json.dumps([{"role": "tool", "content": item} for item in items], indent=indent)
    first = store.take(text)
    with mock.patch.object(documents, "_WINDOW", window):
        again = store.take(text)
    assert (again.added, again.duplicates, again.failures) == (0, first.added, first.failures)


@seeded
@given(st.lists(st.text("ab", min_size=1, max_size=7), min_size=1, max_size=6), st.integers(1, 4))
def test_chats_without_ids_never_mix_and_never_double(new_store, chats, batch):
    """Each letter is a message, so that many chats open alike, and many continue another."""
    store, files = new_store(), [test_sources.chat(*letters) for letters in chats]
    with mock.patch.object(session_writer, "BATCH_MESSAGES", batch):
        counted, real = store.take_lines(files, dry_run=True), store.take_lines(files)
        again = store.take_lines(files[::-1])
    stored = sorted("".join(m.content for m in messages.values()) for messages in store.sessions.values())
    assert stored == sorted({one for one in chats if not any(o != one and o.startswith(one) for o in chats)})
    assert counted.model_copy(update={"dry_run": False}) == real
    assert (real.failed, again.added, again.duplicates) == (0, 0, sum(map(len, chats)))
