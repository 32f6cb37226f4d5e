"""A loopback proxy in front of the test S3 server, which records requests and injects outages."""

import http.client
import os
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from wildtext.utils import remote
from wildtext.utils.s3 import RetryingS3FileSystem


class Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    response_size: int


class _Handler(BaseHTTPRequestHandler):
    def forward_request(self):
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = 503, [("Content-Length", "0")], b""
        if not proxy.should_fail(self.command, self.path):
            with closing(http.client.HTTPConnection(proxy.upstream)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                status, headers, content = response.status, response.getheaders(), response.read()
        proxy.requests.append(Request(self.command, self.path, dict(self.headers), len(content)))
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request

    def log_message(self, *arguments):
        pass


class S3Proxy:
    def __init__(self, upstream):
        self.upstream, self.requests, self.port = upstream, [], 0
        self.should_fail = lambda method, path: False
        self.start_listening()

    def start_listening(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.proxy, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop_listening(self):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def route_s3_through_proxy():
    """Clients that are created in the block, here or in a child process, use the proxy."""

    def clear_clients():
        remote._create_filesystem.cache_clear()
        RetryingS3FileSystem.clear_instance_cache()

    proxy = S3Proxy(urlsplit(os.environ["AWS_ENDPOINT_URL"]).netloc)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.port}")
        clear_clients()
        try:
            yield proxy
        finally:
            proxy.stop_listening()
            clear_clients()
