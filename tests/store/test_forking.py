"""A process that forks while a Longthread is open, as gunicorn's preload, Celery and multiprocessing do."""

import multiprocessing
import os
import subprocess
import sys
import traceback
from contextlib import contextmanager

import pytest

from longthread import ConfigurationError
from longthread.store import database
from tests.looking import assert_index_matches, said

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]


@contextmanager
def child(task):
    """Forks at once, and gives a function that runs the task there and returns its result."""

    def run():
        theirs.recv()
        try:
            theirs.send(task())
        except BaseException:
            theirs.send(traceback.format_exc())

    def result():
        ours.send("go")
        assert ours.poll(60), "the child hangs"
        return ours.recv()

    ours, theirs = multiprocessing.Pipe()
    (process := multiprocessing.get_context("fork").Process(target=run)).start()
    try:
        yield result
    finally:
        process.kill()
        process.join()


def found(lt, word):
    lt.wait("ana")
    return lt.search("ana", word).results[0].message_id


def test_the_parents_object_fails_at_once_in_the_child_and_closing_it_there_harms_nothing(lt):
    def use():
        for call in (lambda: lt.add("ana", "s", [said("lost", "Hello")]), lambda: lt.search("ana", "ferry")):
            with pytest.raises(ConfigurationError, match="Open one in each child"):
                call()
        lt.close()

    lt.add("ana", "s", [said("ferry", "The ferry is late.")])
    with child(use) as result:
        assert result() is None
    lt.add("ana", "s", [said("kiln", "The kiln is hot.")])
    assert [found(lt, "ferry"), found(lt, "kiln"), lt.status("ana").messages] == ["ferry", "kiln", 2]


@pytest.mark.parametrize("parent_closes", [True, False])
def test_a_child_opens_its_own_and_loses_nothing(open_lt, parent_closes):
    def use():
        with open_lt() as own:
            own.add("ana", "s", [said("kiln", "The kiln is hot.")])
            return found(own, "ferry"), found(own, "kiln")

    lt = open_lt()
    lt.add("ana", "s", [said("ferry", "The ferry is late.")])
    found(lt, "ferry")
    with child(use) as result:
        found(lt, "ferry")
        if parent_closes:
            lt.close()
        assert result() == ("ferry", "kiln")
    lt = open_lt()
    assert found(lt, "kiln") == "kiln"
    assert_index_matches(lt)


def test_importing_the_stores_installs_no_fork_handler():
    script = (
        "import filelock, logging, os, random, tenacity, sqlalchemy.dialects.postgresql, concurrent.futures.thread;"
    )
    script += "os.register_at_fork = None; import longthread.store.database"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.sqlite
def test_a_child_forked_in_the_middle_of_a_call_is_refused_sqlite(open_quick, monkeypatch):
    monkeypatch.setattr(database, "_IDLE_SECONDS", 0)
    lt = open_quick(worker=False)
    with lt._core.database.read(), child(open_quick) as result:
        assert "'spawn' start method" in result()
    assert lt.add("ana", "s", [said("m", "Hello")]).added == 1
