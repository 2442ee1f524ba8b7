"""Several processes on one embedded index."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import closing
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

import pytest

from longthread import UnavailableError
from longthread.index import shared
from longthread.index.shared import SharedIndex
from longthread.index.vectors import Point

OWNER = """
import pathlib, sys
from longthread.index.shared import SharedIndex
(index := SharedIndex(pathlib.Path(sys.argv[1]))).counts()
print("open", flush=True)
sys.stdin.read()
"""


def point(pk):
    return Point(pk, {1: 1.0}, 1, 1, "user", "user", 0)


def keys(index):
    return [each.pk for each, _ in index.scan(0, 100)]


def socket_of(folder):
    return Path(json.loads((folder / "index.owner").read_text())[0])


def test_a_guest_outlasts_an_owner_that_is_suspended_and_then_killed(tmp_path, monkeypatch):
    command = [sys.executable, "-c", OWNER, tmp_path]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner,
        closing(SharedIndex(tmp_path)) as guest,
        closing(SharedIndex(tmp_path)) as newcomer,
    ):
        try:
            assert owner.stdout.readline() == b"open\n"
            guest.add([point(1)])
            left_behind = socket_of(tmp_path)
            owner.send_signal(signal.SIGSTOP)
            os.waitpid(owner.pid, os.WUNTRACED)  # a signal takes a moment to arrive
            with monkeypatch.context() as impatient:
                impatient.setattr(shared, "_GREETING_SECONDS", 0)
                impatient.setattr(shared, "_HANDOVER_SECONDS", 1000)  # silence is not mistaken for a handover
                impatient.setattr(shared, "_REST_SECONDS", 0)
                for waiting in (newcomer, guest):
                    with pytest.raises(UnavailableError, match="Stop or resume it"):
                        waiting.counts()
        finally:
            owner.kill()
        guest.add([point(2)])
        assert keys(newcomer) == [1, 2]
        assert not left_behind.parent.exists()


def test_guests_take_over_from_an_owner_that_closes(tmp_path):
    indexes = [SharedIndex(tmp_path) for _ in range(3)]
    for pk, index in enumerate(indexes):
        index.add([point(pk)])
    for index in indexes:
        assert keys(index) == [0, 1, 2]
        last_socket = socket_of(tmp_path)
        index.close()
    assert not last_socket.parent.exists()
    with pytest.raises(UnavailableError, match="closed"):
        indexes[0].counts()


def test_a_guest_gets_in_after_the_temporary_folder_was_swept(tmp_path):
    with closing(SharedIndex(tmp_path)) as owner, closing(SharedIndex(tmp_path)) as guest:
        owner.add([point(1)])
        shutil.rmtree(socket_of(tmp_path).parent)
        assert keys(guest) == [1]
        renewed = socket_of(tmp_path)
    assert not renewed.parent.exists()


def test_a_guest_without_the_secret_gets_nothing_and_holds_up_no_other(tmp_path):
    with closing(SharedIndex(tmp_path)) as owner, closing(SharedIndex(tmp_path)) as guest:
        owner.clear()
        assert stat.S_IMODE((tmp_path / "index.owner").stat().st_mode) == 0o600
        with Client(str(socket_of(tmp_path))):  # says nothing
            with pytest.raises(AuthenticationError):
                Client(str(socket_of(tmp_path)), authkey=b"wrong")
            guest.clear()


def test_a_call_cut_off_by_ctrl_c_does_not_answer_the_next(tmp_path, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    with closing(SharedIndex(tmp_path)) as owner, closing(SharedIndex(tmp_path)) as guest:
        owner.add([point(1)])
        assert keys(guest) == [1]
        monkeypatch.setattr(guest._line, "poll", interrupt)
        with pytest.raises(KeyboardInterrupt):
            guest.counts()
        assert keys(guest) == [1]
