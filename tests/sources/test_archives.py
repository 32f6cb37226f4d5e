import gzip
import io
import tarfile
from pathlib import Path

import pytest

from helpers import EXAMPLES
from labeling_helpers import list_entries, list_sources, make_archive
from wildtext import ImageError
from wildtext.sources.archives import get_archive_uri
from wildtext.sources.listing import stat_source
from wildtext.sources.members import list_archive
from wildtext.sources.reader import SourceReader
from wildtext.sources.source import SourceOptions, UnreadableError

CASES = Path(__file__).with_name("cases")
IMAGES = {f"目录/../{index}.JPG": bytes([index]) * 700 for index in range(9)}
OTHER_FILES = {"__MACOSX/._0.JPG": b"", "Thumbs.db": b"", "0.json": b"{}"}
ARCHIVE_NAMES = ["a.tar", "a.tar.gz", "a.TGZ", "a.tar.bz2", "a.tar.xz", "a.tar.zst", "a.zip"]


def read_contents(*inputs, **options):
    sources, reader = list_sources(*inputs, **options), SourceReader()
    contents = reader.read_batch(sources)
    reader.close()
    return {source.uri: content for source, content in zip(sources, contents, strict=True)}


def list_member_names(archive, **options):
    return [source.uri.partition("!/")[2] for source in list_sources(archive, **options)]


@pytest.fixture(params=["local", "s3"])
def directory(request, tmp_path):
    return tmp_path if request.param == "local" else request.getfixturevalue("bucket")


@pytest.mark.parametrize("name", ARCHIVE_NAMES)
def test_archive_gives_its_images_and_counts_other_files(directory, name):
    (directory / name).write_bytes(make_archive(name, OTHER_FILES | IMAGES))
    contents = read_contents(directory)
    assert contents == {f"{directory / name}!/{path}": data for path, data in IMAGES.items()}
    assert list_entries(directory / name).count(None) == len(OTHER_FILES)
    assert set(map(get_archive_uri, contents)) == {str(directory / name)}


def test_nested_archives_give_their_images(directory):
    deepest = make_archive("c.zip", {"3.jpg": b"three"})
    inner = make_archive("b.tgz", {"c.zip": deepest, "2.jpg": b"two"})
    members = {"b.tgz": inner, "1.jpg": b"one", "again.tgz": inner}
    (directory / "a.zip").write_bytes(make_archive("a.zip", members))
    contents = read_contents(directory)
    assert {uri.partition("!/")[2]: content for uri, content in contents.items()} == {
        "b.tgz!/c.zip!/3.jpg": b"three",
        "b.tgz!/2.jpg": b"two",
        "1.jpg": b"one",
        "again.tgz!/c.zip!/3.jpg": b"three",
        "again.tgz!/2.jpg": b"two",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_archive_depth": 1}, "limit of 1 levels"), ({"max_member_mib": 1e-5}, "MiB")],
)
def test_nested_archive_over_a_limit_is_an_error_source(tmp_path, options, message):
    inner = make_archive("b.zip", {"2.jpg": b""})
    (tmp_path / "a.zip").write_bytes(make_archive("a.zip", {"b.zip": inner, "1.jpg": b""}))
    nested, image = list_sources(tmp_path, **options)
    assert (nested.uri, image.error) == (f"{tmp_path}/a.zip!/b.zip", None)
    assert message in str(nested.error)


@pytest.mark.parametrize(("name", "guess"), [("gbk.zip", "gbk"), ("utf8-unflagged.zip", None)])
def test_zip_names_without_the_utf8_flag_are_decoded(name, guess):
    listing = list_archive(stat_source(str(CASES / name)), SourceOptions())
    assert [source.uri for source in listing.sources] == [f"{CASES / name}!/拉萨/路牌.jpg"]
    assert listing.guessed_encoding == guess


@pytest.mark.parametrize(
    ("name", "encoding", "option"), [("Müller.jpg", "cp437", None), ("写真.jpg", "cp932", "cp932")]
)
def test_zip_names_fall_back_to_cp437_or_follow_the_option(tmp_path, name, encoding, option):
    raw_name = name.encode(encoding)
    placeholder = "x" * len(raw_name)
    archive = make_archive("a.zip", {placeholder: b""}).replace(placeholder.encode(), raw_name)
    (tmp_path / "a.zip").write_bytes(archive)
    assert list_member_names(tmp_path / "a.zip", zip_encoding=option) == [name]


def test_tar_hard_link_gives_the_content_of_its_target():
    original, link = read_contents(CASES / "hardlink.tar").values()
    assert original == link
    assert link.startswith(b"\xff\xd8")


def test_tar_symbolic_link_gives_the_content_of_a_later_target(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link, target = tarfile.TarInfo("links/a.jpg"), tarfile.TarInfo("b.jpg")
        link.type, link.linkname, target.size = tarfile.SYMTYPE, "../b.jpg", 5
        archive.addfile(link)
        archive.addfile(target, io.BytesIO(b"photo"))
    assert read_contents(tmp_path) == {
        f"{tmp_path}/a.tar!/{name}": b"photo" for name in ("b.jpg", "links/a.jpg")
    }


def test_member_without_a_known_suffix_is_tentative(tmp_path):
    members = dict.fromkeys(["a.jpg", "scan", "v1.2/scan", "scan.001", "a.cls"], b"")
    (tmp_path / "a.tar").write_bytes(make_archive("a.tar", members))
    assert [source.is_tentative for source in list_sources(tmp_path)] == [False, True, True, True]


@pytest.mark.parametrize("length", [0, 100, 3 * 1536 + 600, 3 * 1536 + 100])
def test_truncated_tar_gives_its_first_members_and_an_error(tmp_path, length):
    members = {f"{index}.jpg": data for index, data in enumerate(IMAGES.values())}
    (tmp_path / "a.tar").write_bytes(make_archive("a.tar", members)[:length])
    contents = read_contents(tmp_path)
    error = contents.pop(str(tmp_path / "a.tar"))
    assert ("damaged" in str(error), isinstance(error, UnreadableError)) == (True, False)
    assert list(contents.values())[:3] == list(members.values())[: length // 1536]


def test_zip_member_fingerprint_changes_with_its_content_only(tmp_path):
    def list_fingerprints(second):
        members = {"1.jpg": b"same", "2.jpg": second}
        (tmp_path / "a.zip").write_bytes(make_archive("a.zip", members))
        return [source.fingerprint for source in list_sources(tmp_path)]

    before, after = list_fingerprints(b"old"), list_fingerprints(b"new")
    assert (before[0] == after[0], before[1] == after[1]) == (True, False)


def test_damaged_zip_member_affects_no_other_and_is_not_retried(directory):
    content = bytearray(make_archive("a.zip", IMAGES))
    content[50] ^= 0xFF
    (directory / "a.zip").write_bytes(bytes(content))
    errors = [item for item in read_contents(directory).values() if isinstance(item, ImageError)]
    assert [error.retry for error in errors] == [False]


def test_damaged_gzip_stream_is_not_retried(tmp_path):
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(EXAMPLES / "badge.jpg", "a.jpg")
    (source,) = list_sources(tmp_path)
    tar = gzip.decompress((tmp_path / "a.tgz").read_bytes())
    (tmp_path / "a.tgz").write_bytes(gzip.compress(tar[:20_000]) + b"not gzip")
    error = SourceReader().read_source(source)
    assert ("Not a gzipped file" in str(error), error.retry) == (True, False)


@pytest.mark.parametrize("name", ["a.tgz", "a.zip"])
def test_archive_that_vanishes_after_the_listing_is_unreadable(directory, name):
    (directory / name).write_bytes(make_archive(name, IMAGES))
    source, *_ = list_sources(directory)
    (directory / name).unlink()
    assert isinstance(SourceReader().read_source(source), UnreadableError)


def test_shards_are_read_as_archives(page_shards):
    contents = read_contents(page_shards)
    assert len(contents) == 24
    assert all(content.startswith(b"\xff\xd8") for content in contents.values())
