"""Logs of calls to a model: Gemini's `contents`, OpenAI's Responses and Chat Completions, and Anthropic's Messages.

A record is a request, a response, or both. It is rewritten as a list of messages, which the common reader takes.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from longthread.importer.entries import Entry, Json, Spool, first_of, id_text
from longthread.importer.formats import lists, openai
from longthread.importer.formats.content import blocks_of, holds_text, is_reasoning, keys_of, kind_of
from longthread.importer.readers import Conversation, FileImport, Format

_ANSWER_KEYS = ("response", "choices", "candidates", "output")


def _claims(record: Json) -> bool:
    if "role" in record:
        return False
    request, response = _side(record, "request"), _side(record, "response")
    if lists.holds(request.get("contents"), lambda turn: "parts" in turn):
        return True
    if isinstance(request.get("input"), list) and lists.holds(request["input"], openai.is_message):
        return True
    if lists.holds(request.get("messages"), openai.is_message):
        return request is not record or bool(_answer(response)) or isinstance(record.get("response"), str)
    # A model and a plain input could also ask for an embedding.
    continues = not request.keys().isdisjoint(("instructions", "previous_response_id", "tools"))
    return bool(_answer(response)) or (continues and "model" in request and isinstance(request.get("input"), str))


def _side(record: Json, key: str) -> Json:
    """Return the request or the response, which a log or a batch may wrap."""
    for wrapper in (key, "body"):
        if isinstance(record.get(wrapper), dict):
            record = record[wrapper]
    return record


def _asked(request: Json) -> list[Any]:
    turns = blocks_of(first_of(request, "contents", "input", "messages"))
    turns = [{"role": "user", "content": turn} if isinstance(turn, str) else turn for turn in turns]
    return [{**t, "role": t.get("role") or "user"} if isinstance(t, dict) and "parts" in t else t for t in turns]


def _answer(response: Json) -> list[Json]:
    for key, field in (("choices", "message"), ("candidates", "content")):
        if (options := blocks_of(response.get(key))) and isinstance(options[0], dict):
            return [{"role": "assistant", **turn}] if isinstance(turn := options[0].get(field), dict) else []
    if kind_of(response) == "message" and response.get("role") == "assistant":
        return [{"role": "assistant", "content": [_without_nulls(part) for part in blocks_of(response.get("content"))]}]
    items = [item for item in blocks_of(response.get("output")) if isinstance(item, dict)]
    return items if any(map(openai.is_message, items)) else []


def _without_nulls(part: Any) -> Any:
    return {key: value for key, value in part.items() if value is not None} if isinstance(part, dict) else part


def _system(request: Json) -> Any:
    config = request["config"] if isinstance(request.get("config"), dict) else {}
    system = first_of(config | request, "systemInstruction", "system_instruction", "instructions", "system")
    return system.get("parts", system) if isinstance(system, dict) else system


def _read(entries: Iterator[Entry], file: FileImport) -> Iterator[Conversation]:
    """A call that names the one before it, and does not repeat the history, joins that call's conversation."""
    calls: Spool[Entry] = Spool(file.scratch)
    scope = next(file.scratch.numbers)

    def others() -> Iterator[Entry]:
        for number, entry in enumerate(entries):
            if not FORMAT.claims(entry.value):
                yield entry
                continue
            with file.record(entry.line):
                request, response = _side(entry.value, "request"), _side(entry.value, "response")
                stored = (both := response | request).get("conversation")
                earlier = id_text(stored.get("id") if isinstance(stored, dict) else stored)
                earlier = earlier or id_text(both.get("previous_response_id"))
                thread = (earlier and file.scratch.get(scope, earlier)) or earlier or str(number)
                file.scratch.first_time(scope, id_text(response.get("id")), value=thread)
                chat = _as_chat(entry.value, entry.line, file, only_new_turns=bool(earlier))
                calls.append(replace(entry, value=chat), thread)

    yield from lists.read_lists(others(), file, openai.Converter)
    for _, thread in calls.groups():
        first = next(thread)
        first.value["messages"] += [turn for later in thread for turn in later.value["messages"]]
        with file.record(first.line):
            yield lists.conversation_in(first.value, first.line, file, openai.Converter)


def _as_chat(record: Json, line: int, file: FileImport, *, only_new_turns: bool) -> Json:
    request, response = _side(record, "request"), _side(record, "response")
    time = first_of(record, *lists.TIME_KEYS) or first_of(response, *lists.TIME_KEYS)
    asked, answer = _asked(request), _answer(response)
    if not answer and isinstance(reply := record.get("response"), str):
        answer = [{"role": "assistant", "content": reply}]
    if not answer and holds_text(record.get("response")):
        file.fail(line, f"the response is of an unknown shape (its keys: {keys_of(response)})")
    if not asked and holds_text({key: value for key, value in request.items() if key not in _ANSWER_KEYS}):
        file.fail(line, f"the request is of an unknown shape (its keys: {keys_of(request)})")
    turns = []
    for number, turn in enumerate([*asked, *answer]):
        # A history that is sent again may lack the reasoning and the ids, and must still line up.
        if isinstance(turn, dict) and is_reasoning(turn):
            file.skip("reasoning")
        elif isinstance(turn, dict):
            said_now = {"created_at": time} if only_new_turns or number >= len(asked) else {}
            own = {"call_id": turn.get("id")} if kind_of(turn).endswith("_call") else {}
            turns.append(said_now | own | turn | {"id": None})
        else:
            turns.append(turn)
    about = {key: record.get(key) for key in ("title", *lists.SESSION_KEYS)}
    return about | {"created_at": time, "system": _system(request), "messages": turns}


FORMAT = Format("api log", _claims, _read)
