"""A uvicorn server whose connections are accepted by another process."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn


class DealtServer(uvicorn.Server):
    """Is sent each connection down a line, with one byte. It shuts down when the line ends."""

    def __init__(self, config: uvicorn.Config, line: socket.socket, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._line = line
        self._on_ready = on_ready
        self._joining: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._line.setblocking(False)
        asyncio.get_running_loop().add_reader(self._line, self._take)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RD)  # so that the next connections go to the others
        while self._take():
            pass
        asyncio.get_running_loop().remove_reader(self._line)
        if self._joining:
            await asyncio.wait(self._joining)
            await asyncio.sleep(0.1)  # for their requests to be read, or they would be closed as idle
        await super().shutdown()

    def _take(self) -> bool:
        try:
            sent, descriptors, _, _ = socket.recv_fds(self._line, 1, 1)
        except BlockingIOError:
            return False
        except ConnectionError:
            sent, descriptors = b"", []
        for descriptor in descriptors:
            connection = socket.socket(fileno=descriptor)
            connection.set_inheritable(False)
            self._joining.add(task := asyncio.create_task(self._join(connection)))
            task.add_done_callback(self._joining.discard)
        if not sent:
            asyncio.get_running_loop().remove_reader(self._line)
            self.should_exit = True
        return bool(sent)

    async def _join(self, connection: socket.socket) -> None:
        def protocol() -> asyncio.Protocol:
            return self.config.http_protocol_class(  # type: ignore[call-arg]
                config=self.config, server_state=self.server_state, app_state=self.lifespan.state
            )

        try:
            await asyncio.get_running_loop().connect_accepted_socket(protocol, connection)
        except OSError:  # the caller has hung up
            connection.close()
