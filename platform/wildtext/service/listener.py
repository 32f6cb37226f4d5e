"""An HTTP server that runs on its caller's event loop."""

import asyncio
import socket

import uvicorn
from starlette.types import ASGIApp

_KEEP_ALIVE_TIMEOUT_S = 90  # longer than load balancers' usual 60, so that they close first


def bind_socket(host: str, port: int, *, reuse_port: bool = False) -> socket.socket:
    """Return a listening socket. With `reuse_port`, several processes share its connections."""
    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    return socket.create_server(
        (host, port), family=family, reuse_port=reuse_port, dualstack_ipv6=is_ipv6
    )


class HttpListener:
    """Serves `app` from construction until `drain_requests`. Several listeners may share a port."""

    def __init__(self, app: ASGIApp, host: str, port: int) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_TIMEOUT_S,
        )
        self._server = uvicorn.Server(config)
        sockets = [bind_socket(host, port, reuse_port=True)]
        self._task = asyncio.create_task(self._server.serve(sockets))

    def check_health(self) -> None:
        """Raise the exception that stopped the server, if one did."""
        if self._task.done():
            self._task.result()

    async def drain_requests(self) -> None:
        """Stop accepting connections, and return when every in-flight request has a response."""
        self._server.should_exit = True
        await self._task
