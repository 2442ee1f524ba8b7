"""Messages for tests, and ways to look into a context."""

from datetime import UTC, datetime


def user(text, **more):
    return {"role": "user", "content": text, **more}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def calls(*ids, arguments="{}", text=None):
    made = [{"id": each, "type": "function", "function": {"name": "lookup", "arguments": arguments}} for each in ids]
    return {"role": "assistant", "content": text, "tool_calls": made}


def result(call_id, text, **more):
    return {"role": "tool", "tool_call_id": call_id, "content": text, **more}


def day(month, number, year=2025):
    return datetime(year, month, number, 12, tzinfo=UTC)


def chatter(count, start=0):
    """Turns that say nothing lasting, each with a word of its own."""
    return [
        (assistant if at % 2 else user)(f"Crate n{at} went to bay {at % 17} without damage.", id=f"c{at}")
        for at in range(start, start + count)
    ]


def text_in(context):
    """All that the model reads, apart from the input."""
    return "\n".join(each["content"] for each in context.messages[:-1] if isinstance(each["content"], str))


def framed(context, name):
    found = [each["content"] for each in context.messages[:-1] if isinstance(each["content"], str)]
    return "\n".join(text for text in found if text.startswith(f"<{name}>"))


def settle(lt, user_id="ana"):
    status = lt.wait(user_id, timeout=120)
    assert (status.pending, status.failed, status.errors) == (0, 0, [])
    return status
