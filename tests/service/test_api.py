"""`wildtext serve` on a real Ray, through HTTP."""

import http.client
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from select import select
from textwrap import dedent
from urllib.request import urlopen

import pytest
import requests
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from helpers import (
    COMMAND,
    EXAMPLES,
    LOOPBACK_ADDRESSES,
    encode_image,
    invoke_cli,
    render_page,
    trace_network_addresses,
    wait_until,
)
from wildtext.store.reader import read_labels

PHOTO = (EXAMPLES / "shopfront.jpg").read_bytes()
BADGE = Image.open(EXAMPLES / "badge.jpg")
PDF = encode_image(
    Image.new("L", (99, 60)), "PDF", save_all=True, append_images=[BADGE], resolution=200
)


def sum_metric(server, name, **labels):
    families = text_string_to_metric_families(server.send_request("/metrics").text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == name and sample.labels.items() >= labels.items()
    )


def find_replica(server, deployment):
    return next(p for p in server.list_processes() if f":{deployment}" in " ".join(p.cmdline()))


def test_label_matches_python_and_label_command(server, pipeline, labels_directory):
    columns = ["uri", "page", "width", "height", "regions"]
    rows = read_labels(labels_directory).select(columns).to_pylist()
    rows_by_name = {row.pop("uri").partition("/in/")[2]: row for row in rows}
    for name in ("招牌.jpg", "deep/招牌.jpg", "turned.jpg"):
        content = (labels_directory.parent / "in" / name).read_bytes()
        raw = server.send_request("/v1/label", data=content).json()
        form = server.send_request("/v1/label", files={"any": ("../招牌", content)}).json()
        assert raw["regions"]
        assert raw == form == rows_by_name[name] == pipeline(content).to_dict() | {"page": 1}


def test_label_selects_page(server, pipeline):
    assert server.send_request("/v1/label?page=1", data=PDF).json()["regions"] == []
    second_page = server.send_request("/v1/label?page=2", data=PDF).json()
    assert second_page == pipeline(PDF, page=2).to_dict() | {"page": 2}


def test_label_preview_adds_page_count_and_jpeg(server):
    response = server.send_request("/v1/label?page=2&preview=true", data=PDF).json()
    assert response.pop("page_count") == 2
    with urlopen(response.pop("preview")) as data, Image.open(data) as preview:
        assert (preview.format, preview.size) == ("JPEG", (response["width"], response["height"]))
    assert response == server.send_request("/v1/label?page=2", data=PDF).json()


def test_label_passes_crops_over_default_grpc_limit(server, pipeline):
    page = encode_image(render_page((1700, 2200), 28, row_count=40, column_count=13)[0], "PNG")
    expected = pipeline(page).to_dict() | {"page": 1}
    assert server.send_request("/v1/label", data=page).json() == expected


def test_classify_keeps_crop_order(server, pipeline):
    word, (box,) = render_page((400, 200), 40, row_count=1, column_count=1)
    images = word.crop(tuple(box[::2].ravel())), Image.new("L", (90, 30))
    crops = [encode_image(image, "PNG") for image in images]
    response = server.send_request("/v1/classify", files=[("file", crop) for crop in crops])
    predictions = response.json()["crops"]
    assert [prediction["script"] for prediction in predictions] == ["latin", "non_text"]
    assert predictions[0]["script_score"] == round(pipeline.classify(crops[0]).score, 4)
    assert server.send_request("/v1/classify", data=crops[0]).json()["crops"] == predictions[:1]


@pytest.mark.parametrize(
    ("path", "options", "status", "message"),
    [
        ("/v1/label", {}, 400, "no image"),
        ("/v1/label", {"data": PHOTO[:3000]}, 422, "damaged"),
        ("/v1/label", {"data": str(EXAMPLES / "badge.jpg")}, 422, "not an image"),
        ("/v1/label", {"files": {"url": (None, "http://127.0.0.1/a.jpg")}}, 400, "no image"),
        ("/v1/label", {"data": PDF}, 422, "has 2 pages"),
        ("/v1/label?page=3", {"data": PDF}, 422, "no page 3"),
        ("/v1/label?page=two", {"data": PDF}, 422, "page: "),
        ("/v1/label", {"data": encode_image(Image.new("1", (5000, 5000)), "PNG")}, 413, "20 mega"),
        ("/v1/label", {"data": bytes(3 * 2**20)}, 413, "2 MiB"),
        ("/v1/label", {"data": iter([bytes(2**20)] * 3)}, 413, "2 MiB"),
        ("/v1/label", {"files": {"a": PHOTO, "b": PHOTO}}, 413, "2 files"),
        (
            "/v1/label",
            {"data": PHOTO, "headers": {"Content-Type": "multipart/form-data; boundary=x"}},
            400,
            "malformed",
        ),
        ("/v1/classify", {"files": {"a": PHOTO, "b": b"text"}}, 422, "crop 2: not an image"),
        ("/v1/classify", {"files": dict.fromkeys("abcd", PHOTO)}, 413, "the limit is 3"),
        ("/v1/label", {"data": PHOTO, "token": None}, 401, "Bearer"),
        ("/v1/classify", {"data": PHOTO, "token": "é"}, 401, "wrong token"),
        ("/metrics", {"token": None}, 401, "Bearer"),
    ],
)
def test_bad_request_names_cause(server, path, options, status, message):
    response = server.send_request(path, **options)
    assert response.status_code == status
    assert message in response.json()["error"]


def start_upload(server, content_length):
    """Return a connection that has sent the headers of a request, but not its body."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=90)
    headers = {"Content-Length": content_length, "Authorization": f"Bearer {server.token}".encode()}
    connection.request("POST", "/v1/label", headers=headers)
    return closing(connection)


def test_oversized_content_length_is_rejected_before_body(server):
    with start_upload(server, 10**10) as connection:
        assert connection.getresponse().status == 413


def test_stalled_uploads_do_not_block_other_requests(server):
    def post_photo():
        return server.send_request("/v1/label", data=PHOTO)

    with ExitStack() as stack:
        stalled = [stack.enter_context(start_upload(server, 1000)) for _ in range(6)]
        assert post_photo().ok  # --max-requests=6
        stalled += [stack.enter_context(start_upload(server, 1000)) for _ in range(6)]
        sockets = [connection.sock for connection in stalled]
        # They now hold every upload slot, so a request succeeds by evicting one.
        (evicted,) = wait_until(lambda: post_photo().ok and select(sockets, [], [], 1)[0])
        response = stalled[sockets.index(evicted)].getresponse()
        assert (response.status, b"stalled" in response.read()) == (408, True)


def test_health_and_openapi_need_no_token(server):
    assert server.send_request("/healthz", token=None).json() == {"status": "ok"}
    operation = server.send_request("/openapi.json", token=None).json()["paths"]["/v1/label"]
    assert "multipart/form-data" in operation["post"]["requestBody"]["content"]


def test_metrics_count_requests_and_regions(server):
    def read_counts():
        return (
            sum_metric(server, "wildtext_request_seconds_count", route="/v1/label", status="200"),
            sum_metric(server, "wildtext_regions_total"),
        )

    request_count, region_count = read_counts()
    regions = server.send_request("/v1/label", data=PHOTO).json()["regions"]
    assert read_counts() == (request_count + 1, region_count + len(regions))


def test_overload_adds_replicas_and_survives_kill(server, pipeline):
    expected = pipeline(PHOTO).to_dict() | {"page": 1}
    statuses, stop = set(), threading.Event()

    def run_client(index):
        is_corrupt, timeout_s = index == 0, 0.05 if index == 1 else 90
        while not stop.wait(0.5):
            with suppress(requests.Timeout):
                content = PHOTO[:3000] if is_corrupt else PHOTO
                response = server.send_request("/v1/label", data=content, timeout=timeout_s)
                statuses.add(response.status_code)
                if response.status_code == 503:
                    assert response.headers["Retry-After"] == "1"
                elif is_corrupt:
                    assert response.status_code == 422
                else:
                    assert response.json() == expected

    with ThreadPoolExecutor(16) as executor:
        clients = executor.map(run_client, range(16))
        try:
            wait_until(lambda: statuses == {200, 422, 503})
            wait_until(lambda: sum_metric(server, "wildtext_request_seconds_count", status="499"))
            wait_until(lambda: sum_metric(server, "wildtext_replicas", deployment="detector") == 2)
            replica = find_replica(server, "detector")
            replica.kill()
            statuses.clear()
            wait_until(lambda: not replica.is_running() and 200 in statuses)
        finally:
            stop.set()
        list(clients)
    wait_until(lambda: server.send_request("/v1/label", data=PHOTO).json() == expected)


def test_serve_rejects_unsafe_or_invalid_options(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "WILDTEXT_TOKEN", " ")
    assert "set WILDTEXT_TOKEN" in invoke_cli("serve", "--host", "0.0.0.0").stderr
    assert "max_crops" in invoke_cli("serve", "--max-crops", 0).stderr
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert "already in use" in invoke_cli("serve", "--port", port).stderr
    assert "is not a detector" in invoke_cli("serve", "--port", port, "--detector", tmp_path).stderr


def test_serve_defaults_serve_only_local_clients_on_loopback(tmp_path):
    program = """
        import http.client, subprocess, sys, urllib.request
        with subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().split()[-1]
                body = open(sys.argv[1], "rb").read()
                assert b"latin" in urllib.request.urlopen(f"{url}/v1/label", body).read()
                for header in ("Host", "Origin", "X-Forwarded-For"):
                    connection = http.client.HTTPConnection(url.removeprefix("http://"))
                    connection.request("POST", "/v1/label", b"x", {header: "other.test"})
                    assert connection.getresponse().status == 403
            finally:
                server.terminate()
    """
    image_path = tmp_path / "29-megabytes.bmp"
    BADGE.resize((3600, 2700)).save(image_path)
    command = [sys.executable, "-c", dedent(program), image_path, *COMMAND, "serve"]
    assert {"127.0.0.1"} <= trace_network_addresses(command, tmp_path) <= LOOPBACK_ADDRESSES
