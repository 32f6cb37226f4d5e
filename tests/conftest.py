import os
import shutil
import subprocess
import uuid
import zipfile
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import ExifTags, Image
from playwright.sync_api import sync_playwright

from helpers import EXAMPLES, MARKUP, find_free_ports, make_sample, run_cli, wait_for_port
from wildtext import Pipeline
from wildtext.datasets.shards.dataset import write_shards
from wildtext.utils.paths import resolve_path

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that both pytest processes finish together."""
    items.sort(key=lambda item: item.path.parent.name not in ("distributed", "training"))


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline.load()


@pytest.fixture(scope="session")
def real_data():
    """The public datasets, which cannot be bundled. docs/development.md gives the layout."""
    if "WILDTEXT_DATA" not in os.environ:
        pytest.skip("WILDTEXT_DATA is not set")
    return Path(os.environ["WILDTEXT_DATA"])


@pytest.fixture(scope="session")
def page_shards(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shards")
    write_shards(map(make_sample, range(24)), directory, "pages", val_fraction=0.25)
    return directory


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """A SeaweedFS on loopback, which this process and its children use as S3."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    services = [f"{s}.port{p}" for s in ("master", "volume", "filer", "s3") for p in ("", ".grpc")]
    ports = dict(zip(services, find_free_ports(len(services)), strict=True))
    directory = tmp_path_factory.mktemp("seaweedfs")
    command = [
        *("weed", "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"),
        *("-s3.port.iceberg=0", *(f"-{service}={port}" for service, port in ports.items())),
    ]
    with pytest.MonkeyPatch.context() as patch, (directory / "log").open("w") as log:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1")  # by default each bucket takes seven
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=directory)
        try:
            wait_for_port(ports["s3.port"])
            yield server
        finally:
            server.kill()
            server.wait()


@pytest.fixture
def bucket(s3_server):
    bucket = resolve_path(f"s3://{uuid.uuid4()}")
    bucket.mkdir()
    return bucket


@pytest.fixture
def s3_proxy(bucket):
    """Carries the requests of every S3 client but `bucket`'s own."""
    from s3_proxy import route_s3_through_proxy  # s3fs is slow to import

    with route_s3_through_proxy() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    offline_flags = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        options = {"args": offline_flags, "chromium_sandbox": os.geteuid() != 0}
        yield playwright.chromium.launch(executable_path=chromium, **options)


@pytest.fixture(scope="session")
def labels_directory(tmp_path_factory):
    """Labels of markup in names, equal names, a rotated image, a PDF and a corrupt member."""
    directory = tmp_path_factory.mktemp("archive")
    (directory / "in/deep").mkdir(parents=True)
    shutil.copy(EXAMPLES / "shopfront.jpg", directory / "in/招牌.jpg")
    shutil.copy(EXAMPLES / "badge.jpg", directory / "in/deep/招牌.jpg")
    badge, blank, exif = Image.open(EXAMPLES / "badge.jpg"), Image.new("L", (99, 60)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    badge.rotate(90, expand=True).save(directory / "in/turned.jpg", exif=exif)
    blank.save(directory / "in/book.pdf", save_all=True, append_images=[badge], resolution=200)
    with zipfile.ZipFile(directory / "in/more.zip", "w") as archive:
        archive.writestr("../../escape.jpg", (EXAMPLES / "badge.jpg").read_bytes())
        archive.writestr(f"{MARKUP}.jpg", (EXAMPLES / "road_sign.jpg").read_bytes())
        archive.writestr(f"bad {MARKUP}.jpg", b"not a photo")
    run_cli("label", directory / "in", "--out", directory / "labels", check=True)
    return directory / "labels"
