"""What the tests of memories say, and how they look at the result."""

from datetime import UTC, datetime

START = datetime(2025, 1, 6, 9, tzinfo=UTC)
BYSTANDERS = [
    "I have a parrot named Quill.",
    "I'm allergic to kiwi.",
    "I work as a surveyor.",
    "My sister lives in Bergen.",
    "I play the oboe.",
    "I love Georgian food.",
    "我每周六都去游泳。",
]


def reply(text):
    return {"role": "assistant", "content": text}


def current(lt, user="ana"):
    return {each.value for each in lt.memories.list(user).items}


def shown(lt, question, user="ana", **options):
    return "\n".join(each["content"] for each in lt.context(user, question, **options).messages)
