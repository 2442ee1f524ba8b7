"""A heavy user's work waits for lighter users' requests. The clocks are fakes, so nothing here is timed."""

import contextvars
import uuid

import pytest

from longthread.store import fairness
from longthread.store.fairness import give_way, paced, working_for
from tests.making import chatter


class FakeClocks:
    def __init__(self):
        self.worked = self.slept = 0.0

    def thread_time(self):
        return self.worked

    def monotonic(self):
        return self.worked + self.slept

    def sleep(self, seconds):
        self.slept += seconds

    def work(self, seconds, items=10):
        """Returns how long the work was held up."""
        before = self.slept
        for _ in paced(range(items)):
            self.worked += seconds / items
        give_way()
        return self.slept - before


@pytest.fixture
def clocks(monkeypatch):
    monkeypatch.setattr(fairness, "time", fake := FakeClocks())
    return fake


@pytest.fixture
def ana():
    return uuid.uuid4().hex


@pytest.fixture
def another_is_being_served():
    context, request = contextvars.Context(), working_for(uuid.uuid4().hex, is_request=True)
    context.run(request.__enter__)
    yield
    context.run(request.__exit__, None, None, None)


def test_long_work_runs_at_full_speed_beside_nobody_but_its_own_user(clocks, ana):
    with working_for(ana, is_request=True), working_for(ana):
        assert clocks.work(5) == 0


def test_light_users_never_wait_for_each_other(clocks, ana, another_is_being_served):
    for _ in range(100):
        with working_for(ana, is_request=True):
            assert clocks.work(0.03) == 0
        clocks.sleep(0.1)


@pytest.mark.parametrize("items", [10, 10_000])
def test_long_work_waits_for_a_lighter_user_and_still_ends(clocks, ana, another_is_being_served, items):
    with working_for(ana):
        assert 2 < clocks.work(2, items) < 20


def test_a_user_is_light_again_soon_after_long_work(clocks, ana, another_is_being_served):
    with working_for(ana):
        clocks.work(60)
    clocks.sleep(10)
    with working_for(ana, is_request=True):
        assert clocks.work(0.03) == 0


def test_nothing_waits_while_it_holds_the_database(open_lt, clocks, ana, another_is_being_served):
    database = open_lt(worker=False)._core.database
    with working_for(ana), database.write():
        assert clocks.work(5) == 0


def test_messages_without_ids_get_different_ones(lt):
    batch = [{"role": each["role"], "content": each["content"]} for each in chatter(50)]
    assert len({*lt.add("ana", "s", batch).ids, *lt.add("ana", "s", batch).ids}) == 100
