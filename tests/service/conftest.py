import http.client
import os
import subprocess
from contextlib import closing
from dataclasses import dataclass

import psutil
import pytest
import requests

from helpers import COMMAND, EXAMPLES, find_free_ports, find_live_processes

TOKEN = "open 芝麻 voilà"  # ends in the byte 0xA0, which is whitespace in Latin-1


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    token: str = TOKEN

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send_request(self, path, token=TOKEN, headers=None, timeout=90, **options):
        authorization = {"Authorization": f"Bearer {token}".encode()} if token else {}
        with requests.Session() as session:
            session.trust_env = False
            return session.request(
                "POST" if path.startswith("/v1") else "GET",
                self.url + path,
                headers=authorization | (headers or {}),
                timeout=timeout,
                **options,
            )

    def list_processes(self):
        return psutil.Process(self.pid).children(recursive=True)


@pytest.fixture(scope="package")
def server():
    """`wildtext serve` with small limits. SIGTERM must drain it and end its processes."""
    (port,) = find_free_ports(1)
    limits = ["--max-request-mib=2", "--max-megapixels=20", "--max-requests=6", "--max-crops=3"]
    command = [*COMMAND, "serve", f"--port={port}", "--workers=2", *limits]
    environment = os.environ | {"WILDTEXT_TOKEN": f"{TOKEN}\n"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            server = Server(port, process.pid)
            assert process.stdout.readline() == f"Serving on {server.url}\n"
            yield server
            children = server.list_processes()
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=90)) as connection:
                content = (EXAMPLES / "badge.jpg").read_bytes()
                headers = {"Authorization": f"Bearer {TOKEN}".encode()}
                connection.request("GET", "/healthz")
                connection.getresponse().read()  # the connection has now been accepted
                connection.request("POST", "/v1/label", content, headers)
                process.terminate()
                assert connection.getresponse().status == 200
            assert process.wait(60) == 0
            assert not find_live_processes(children)
        finally:
            process.kill()
