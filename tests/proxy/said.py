"""Short ways to write messages, and to read back what was stored."""

from longthread.records.messages import text_of


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def sessions_of(memory, user_id="ana"):
    """The text of each message, by session."""
    return {
        session.id: [text_of(each.body()) for each in memory.messages(user_id, session.id, limit=1000).items]
        for session in memory.sessions.list(user_id).items
    }


def only_session(memory, user_id="ana"):
    (texts,) = sessions_of(memory, user_id).values()
    return texts
