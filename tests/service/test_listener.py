import asyncio

import pytest
from starlette.responses import PlainTextResponse

from helpers import find_free_ports
from wildtext.service.listener import HttpListener, bind_socket


def test_listeners_share_port_until_drained():
    (port,) = find_free_ports(1)

    async def get_body():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        response = await reader.read()
        writer.close()
        return response.partition(b"\r\n\r\n")[2]

    async def run_listeners():
        first, second = (HttpListener(PlainTextResponse(text), "127.0.0.1", port) for text in "ab")
        with pytest.raises(OSError, match="already in use"):
            bind_socket("127.0.0.1", port)  # as a second `wildtext serve` would
        assert {await get_body() for _ in range(40)} == {b"a", b"b"}
        await first.drain_requests()
        assert {await get_body() for _ in range(10)} == {b"b"}
        await second.drain_requests()

    asyncio.run(run_listeners())
