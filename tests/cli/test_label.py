import os
import resource
import shutil
import socket
import struct
import zipfile

import pytest
from PIL import Image

from helpers import (
    COMMAND,
    EXAMPLES,
    LOOPBACK_ADDRESSES,
    encode_image,
    invoke_cli,
    run_cli,
    trace_network_addresses,
)
from labeling_helpers import read_rows


@pytest.fixture
def photos(tmp_path):
    directory = shutil.copytree(EXAMPLES, tmp_path / "照片 [red]")
    (directory / "cut \x1b[2J.jpg").write_bytes((EXAMPLES / "badge.jpg").read_bytes()[:5000])
    blank, badge = Image.new("RGB", (200, 100), "white"), Image.open(EXAMPLES / "badge.jpg")
    blank.save(directory / "book.tif", save_all=True, append_images=[badge])
    return directory


def test_label_matches_python_and_gives_a_corrupt_file_an_error_row(pipeline, photos, tmp_path):
    result = invoke_cli("label", photos, "--out", tmp_path / "out", check=True)
    assert "Labeled 5 " in result.stdout
    assert "1 failed" in result.stdout
    assert "照片 [red]/cut \\x1b[2J.jpg" in result.stderr

    badge, blank, page_two, cut, *_ = read_rows(tmp_path / "out")
    assert badge["uri"] == str(photos / "badge.jpg")
    assert badge["regions"] == page_two["regions"] == pipeline(badge["uri"]).to_dict()["regions"]
    assert (blank["page"], blank["width"], blank["regions"], blank["error"]) == (1, 200, [], None)
    assert ("damaged" in cut["error"], cut["retry"], cut["regions"]) == (True, False, [])


def test_label_on_a_private_ray_gives_the_same_rows_and_leaves_home_empty(photos, tmp_path):
    (home := tmp_path / "home").mkdir()
    invoke_cli("label", photos, "--out", tmp_path / "expected", check=True)
    arguments = "label", photos, "--out", tmp_path / "out", "--workers", 1
    result = run_cli(*arguments, env=os.environ | {"HOME": str(home)})
    assert result.returncode == 0, result.stderr
    assert read_rows(tmp_path / "out") == read_rows(tmp_path / "expected")
    assert all("damaged" in line or "Labeling" in line for line in result.stderr.splitlines())
    assert list(home.iterdir()) == []


def test_label_on_a_private_ray_contacts_no_other_host(tmp_path):
    command = [*COMMAND, "label", EXAMPLES, "--out", tmp_path / "out", "--workers", "1"]
    assert {"127.0.0.1"} <= trace_network_addresses(command, tmp_path) <= LOOPBACK_ADDRESSES
    assert len(read_rows(tmp_path / "out")) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jpg"], "no such file or directory: missing.jpg"),
        (["empty"], "found no images"),
        (["bad.jpg"], "every image failed"),
        ([EXAMPLES, "--max-megapixels", 1], "limit of 1 megapixels"),
        ([EXAMPLES, "--detector", "empty"], "is not a detector"),
        ([EXAMPLES, "--threshold", 7], "threshold"),
        ([EXAMPLES, "--zip-encoding", "klingon"], "got 'klingon'"),
    ],
)
def test_label_with_bad_arguments_prints_the_cause(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.jpg").touch()
    result = invoke_cli("label", *arguments, "--out", "out")
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [("--workers=9999", "needs 9999 worker(s) with a CPU each"), ("--gpu", "no CUDA GPU")],
)
def test_label_without_the_requested_hardware_prints_the_cause(tmp_path, option, message):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = run_cli("label", EXAMPLES, option, "--out", tmp_path, env=environment)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert message in result.stderr


def test_label_with_an_unreachable_address_prints_the_cause(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = invoke_cli("label", EXAMPLES, "--out", tmp_path, "--address", address)
    assert result.returncode == 1
    assert f"no Ray cluster answers at {address}" in result.stderr


def test_label_refuses_oversized_images_and_members_under_a_memory_limit(tmp_path):
    header = bytearray(encode_image(Image.new("L", (8, 8)), "BMP"))
    header[18:26] = struct.pack("<ii", 60_000, 60_000)
    poster = encode_image(Image.new("L", (200, 200)), "PDF", resolution=1)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(EXAMPLES / "badge.jpg", "badge.jpg")
        archive.writestr("huge.bmp", bytes(header))
        archive.writestr("poster.pdf", poster)
        with archive.open("zeros.png", "w") as member:
            member.writelines([bytes(2**20)] * 600)

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (900 * 2**20,) * 2)

    environment = os.environ | {"OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    arguments = "label", tmp_path / "a.zip", "--out", tmp_path / "out"
    run_cli(*arguments, preexec_fn=limit_memory, env=environment, check=True)
    assert [row["error"] for row in read_rows(tmp_path / "out")] == [
        None,
        *["the image is over the limit of 250 megapixels"] * 2,
        "the file is over the limit of 512 MiB",
    ]
