"""What a stopped or killed command leaves on the disk."""

import multiprocessing
import os
import signal

import pytest

from longthread.cli.main import main
from longthread.tempdirs import temporary_folder
from tests.looking import said

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]


def exit_code(task, *arguments):
    (process := multiprocessing.get_context("fork").Process(target=task, args=arguments)).start()
    process.join()
    return process.exitcode


@pytest.mark.sqlite
@pytest.mark.parametrize(("sent", "status", "left"), [(signal.SIGTERM, 143, 0), (signal.SIGKILL, -9, 1)])
def test_a_stopped_backup_removes_its_draft_and_the_next_that_of_a_killed_one(
    open_quick, tmp_path, monkeypatch, sent, status, left
):
    with open_quick(worker=False) as lt:
        lt.add("ana", "s", [said("m", "Hello")])
    (folder := tmp_path / "backups").mkdir()
    command = ["backup", str(folder / "monday.db"), "--data-dir", str(tmp_path / "data")]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: signal.raise_signal(sent))
        assert exit_code(main, command) == status
    assert len(list(folder.iterdir())) == left
    assert main(command) == 0
    assert [each.name for each in folder.iterdir()] == ["monday.db"]


def test_a_draft_that_is_in_use_stays(tmp_path):
    with temporary_folder(tmp_path) as one, temporary_folder(tmp_path) as other:
        assert set(tmp_path.iterdir()) == {one, other}
