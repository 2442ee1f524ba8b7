"""The supervisor, with children that are fakes."""

import socket
import subprocess
import sys

SCRIPT = """
import os, pathlib, socket, sys
from longthread.cli.supervising import Role, Supervisor, say_ready
from longthread.errors import ConfigurationError, UnavailableError

def child(line):
    starts = pathlib.Path(sys.argv[1])
    starts.write_text(count := starts.read_text() + "x")
    if len(count) == 2:
        raise ConfigurationError("No model.")
    say_ready(line)
    os.write(socket.recv_fds(line, 1, 1)[1][0], count.encode())

if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    try:
        supervisor = Supervisor([Role("one", child, True)], listener, lambda *_: None)
        supervisor.run(lambda: print(listener.getsockname()[1], flush=True))
    except UnavailableError as error:
        sys.exit(str(error))
"""


def supervisor(tmp_path, starts):
    """Each child answers one connection and ends, but the second cannot start."""
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "starts").write_text("x" * starts)
    command = [sys.executable, tmp_path / "script.py", tmp_path / "starts"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_child_that_cannot_start_at_first_stops_the_server(tmp_path):
    with supervisor(tmp_path, starts=1) as process:
        assert process.communicate(timeout=60) == ("", "The process one did not start. No model.\n")
    assert process.returncode == 1


def test_a_replacement_that_cannot_start_is_tried_again_while_connections_wait(tmp_path):
    with supervisor(tmp_path, starts=0) as process:
        try:
            address = ("127.0.0.1", int(process.stdout.readline()))
            with socket.create_connection(address, 60) as first:
                assert first.recv(10) == b"x"
            assert "status 0" in process.stderr.readline()
            with socket.create_connection(address, 60) as second:
                assert second.recv(10) == b"xxx"
            assert "No model." in process.stderr.readline()
        finally:
            process.terminate()
    assert process.returncode == 0
