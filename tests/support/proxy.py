"""A TCP proxy on loopback, whose connections a test can break."""

import asyncio
from contextlib import contextmanager, suppress

from yarl import URL


class Proxy:
    """Stands in front of the server at `url`. Inside `async with`, `.url` leads there through the proxy."""

    def __init__(self, url):
        self._target, self._writers, self._refusing = URL(url), set(), False
        self._flowing = asyncio.Event()
        self._flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = str(self._target.with_port(self._server.sockets[0].getsockname()[1]))
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self._reset()

    @contextmanager
    def cut(self):
        """Every connection is reset, and so is each new one."""
        self._refusing = True
        self._reset()
        try:
            yield
        finally:
            self._refusing = False

    @contextmanager
    def silent(self):
        """Nothing gets through, and neither end is told."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    def _reset(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._writers.update(ends := [writer])
        try:
            with suppress(OSError, asyncio.CancelledError):
                if not self._refusing:
                    answers, onward = await asyncio.open_connection(self._target.host, self._target.port)
                    ends.append(onward)
                    self._writers.add(onward)
                    await asyncio.gather(self._pump(reader, onward), self._pump(answers, writer))
        finally:
            for end in ends:
                self._writers.discard(end)
                end.transport.abort()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
