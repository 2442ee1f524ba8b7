from datetime import timedelta
from itertools import count

import pytest

from tests.making import settle
from tests.memory.talk import START


@pytest.fixture
def say(lt):
    """Each call is a session, a day after the last unless told otherwise."""
    days = count()

    def add(*turns, day=None, user="ana", **options):
        number = next(days)
        at = START + timedelta(days=number if day is None else day)
        messages = [turn if isinstance(turn, dict) else {"role": "user", "content": turn} for turn in turns]
        lt.add(
            user,
            f"s{number}",
            [each | {"created_at": at + timedelta(minutes=n)} for n, each in enumerate(messages)],
            **options,
        )
        settle(lt, user)
        return f"s{number}"

    return add
