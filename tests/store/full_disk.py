"""The child process of test_disk_full. It fills the small file system at the path that it is given."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from fastapi.testclient import TestClient

from longthread import Longthread
from longthread.server.app import create_app
from tests.fakes import FakeEmbedder
from tests.looking import assert_index_matches, said, settled


def fill(file):
    with file.open("wb", buffering=0) as ballast, suppress(OSError):
        while ballast.write(bytes(1 << 20)):
            pass


def main(disk):
    assert os.path.ismount(disk) and shutil.disk_usage(disk).total < 1 << 28, "only a small disk of its own is filled"
    ballast, stored = disk / "ballast", ["m0"]
    with Longthread(disk / "data", embedder=FakeEmbedder()) as lt:
        lt.add("ana", "s", [said("m0", "The spare key is under the pot.")])
        settled(lt, "ana")
        fill(ballast)
        os.truncate(ballast, ballast.stat().st_size - 400_000)
        with TestClient(create_app(lt), base_url="http://127.0.0.1") as http:
            statuses = []
            while statuses.count(503) < 3:
                message = said(f"m{len(statuses) + 1}", f"Parcel {len(statuses)} has left. " * 200)
                statuses.append(
                    http.post("/v1/users/ana/sessions/s/messages", json={"messages": [message]}).status_code
                )
                stored += [message["id"]] * (statuses[-1] == 200)
            assert set(statuses) == {200, 503}, statuses
            context = http.post("/v1/users/ana/context", json={"input": "Where is the spare key?"})
            assert "under the pot" in context.text
            assert context.json()["notices"]
        ballast.unlink()
        assert settled(lt, "ana").failed == 0
        assert [each.id for each in lt.messages("ana", "s", limit=1000).items] == stored
        assert_index_matches(lt)
        fill(ballast)
    ballast.unlink()
    with Longthread(disk / "data", embedder=FakeEmbedder()) as lt:  # it was closed with the disk full
        assert_index_matches(lt)
    print("caught up")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
