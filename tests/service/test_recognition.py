import subprocess

from helpers import COMMAND, EXAMPLES, find_free_ports, require_recognizers
from wildtext import Pipeline

from .conftest import Server


def test_serve_recognizes_in_own_deployment():
    require_recognizers()
    path, (port,) = EXAMPLES / "shopfront.jpg", find_free_ports(1)
    command = [*COMMAND, "serve", f"--port={port}", "--workers=1", "--recognize"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server = Server(port, process.pid)
            assert process.stdout.readline() == f"Serving on {server.url}\n"
            response = server.send_request("/v1/label", token=None, data=path.read_bytes())
            names = [" ".join(child.cmdline()) for child in server.list_processes()]
        finally:
            process.terminate()
    expected = Pipeline.load(recognize=True, threads=1)(path).to_dict()["regions"]
    assert response.json()["regions"] == expected
    assert all(region["text"] for region in expected)
    assert any("ServeReplica:wildtext:recognizer" in name for name in names)
