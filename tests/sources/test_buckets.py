import threading
from contextlib import suppress
from functools import partial

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from labeling_helpers import list_sources, make_archive
from wildtext import WildtextError
from wildtext.sources.buckets import stat_object
from wildtext.sources.members import list_archive
from wildtext.sources.reader import SourceReader
from wildtext.sources.source import MissingFileError, SourceOptions, UnreadableError
from wildtext.store.listing_cache import list_archive_cached
from wildtext.utils import remote, s3

KEYS = ["in/a #1?.jpg", "in/b.png", "in/deep [1]/c.jpg", "in/x::y.jpg", "inner/d.jpg"]
EXPECTED_KEYS = {
    "in": KEYS[:4],
    "in/deep [1]": KEYS[2:3],
    "in/a #1?.jpg": KEYS[:1],
    "in/x::y.jpg": KEYS[3:4],
    "in/**/*.jpg": [KEYS[0], *KEYS[2:4]],
    "in/list.txt": [KEYS[1], *KEYS[3:]],
}


def assert_prefixes_globs_and_lists_work(root):
    filesystem, bucket_name = remote.get_filesystem(root), remote.split_url(root)[1]
    for key in [*KEYS, "in/.hidden.jpg"]:
        filesystem.pipe_file(f"{bucket_name}/{key}", key.encode())
    lines = f"b.png\nx::y.jpg\n{root}/inner/d.jpg\n"
    filesystem.pipe_file(f"{bucket_name}/in/list.txt", lines.encode())
    for name, keys in EXPECTED_KEYS.items():
        sources = sorted(list_sources(f"{root}/{name}"))
        assert [source.uri for source in sources] == [f"{root}/{key}" for key in keys]
        assert SourceReader().read_batch(sources) == [key.encode() for key in keys]
    with pytest.raises(WildtextError, match="no such file"):
        list_sources(f"{root}/nothing")


def test_s3_prefixes_globs_and_lists(bucket):
    assert_prefixes_globs_and_lists_work(f"s3://{bucket.drive}")


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_other_clouds_use_fsspecs_generic_interface(scheme, monkeypatch):
    class EmptyFileSystem(MemoryFileSystem):
        store, pseudo_dirs = {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return "/" + path.strip("/")  # the base class treats "::" specially

    monkeypatch.setattr(fsspec, "filesystem", lambda protocol, **options: EmptyFileSystem())
    monkeypatch.setattr(remote, "_create_filesystem", remote._create_filesystem.__wrapped__)
    assert_prefixes_globs_and_lists_work(f"{scheme}://bucket")


def test_other_cloud_without_its_package_names_the_extra(monkeypatch):
    def fail_import(protocol, **options):
        raise ImportError

    monkeypatch.setattr(fsspec, "filesystem", fail_import)
    with pytest.raises(WildtextError, match="`gcs` extra"):
        list_sources("gs://bucket/a")


def test_s3_object_without_a_suffix_is_tentative(bucket):
    (bucket / "5d41402abc").write_bytes(b"")
    assert [source.is_tentative for source in list_sources(bucket)] == [True]


@pytest.mark.parametrize("content", [b"photo", b""])
def test_s3_object_costs_one_request(bucket, s3_proxy, content):
    (bucket / "a.jpg").write_bytes(content)
    (source,) = list_sources(bucket)
    s3_proxy.requests.clear()
    assert SourceReader().read_source(source) == content
    assert [request.method for request in s3_proxy.requests] == ["GET"]

    (bucket / "a.jpg").unlink()
    assert isinstance(SourceReader().read_source(source), MissingFileError)


def test_s3_tar_is_listed_from_its_headers_and_only_once(bucket, s3_proxy, tmp_path):
    members = {f"{index}.jpg": bytes(1_200_000) for index in range(10)}
    members["b.zip"] = make_archive("b.zip", {"a.jpg": b""})
    (bucket / "a.tar").write_bytes(make_archive("a.tar", members))
    list_cached = partial(
        list_archive_cached,
        options=SourceOptions(),
        labels_directory=tmp_path,
        list_archive=list_archive,
    )
    archive = stat_object(str(bucket / "a.tar"))
    listing = list_cached(archive)
    assert len(listing.sources) == 11
    assert sum(request.response_size for request in s3_proxy.requests) < 0.05 * archive.size

    s3_proxy.requests.clear()
    assert (list_cached(archive), s3_proxy.requests) == (listing, [])

    (bucket / "a.tar").write_bytes(make_archive("a.tar", {"new.jpg": b""}))
    assert len(list_cached(stat_object(archive.uri)).sources) == 1


@pytest.fixture
def sources(bucket, s3_proxy, monkeypatch):
    monkeypatch.setattr(s3, "_MAX_BACKOFF_S", 0.001)
    monkeypatch.setattr(s3, "_FIRST_BACKOFF_S", 0.001)
    for index in range(8):
        (bucket / f"{index}.jpg").write_bytes(b"photo")
    return list_sources(bucket)


def test_s3_read_outlasts_more_503s_than_botocores_retry_quota(s3_proxy, sources):
    s3_proxy.should_fail = lambda method, path: len(s3_proxy.requests) < 150
    assert SourceReader().read_batch(sources) == [b"photo"] * 8
    assert len(s3_proxy.requests) > 150


def test_s3_read_outlasts_refused_connections(s3_proxy, sources, monkeypatch):
    errors, is_transient = [], s3._is_transient

    def restart_after_refusals(error):
        errors.append(error)
        if len(errors) == 60:
            threading.Thread(target=s3_proxy.start_listening).start()
        return is_transient(error)

    monkeypatch.setattr(s3, "_is_transient", restart_after_refusals)
    s3_proxy.stop_listening()
    assert SourceReader().read_batch(sources) == [b"photo"] * 8
    assert len(errors) >= 60


def test_s3_outage_past_the_timeout_fails_later_reads_at_once(s3_proxy, sources, monkeypatch):
    monkeypatch.setattr(s3, "RETRY_TIMEOUT_S", 0.05)
    s3_proxy.should_fail = lambda method, path: True
    assert "still unavailable" in str(SourceReader().read_source(sources[0]))
    s3_proxy.requests.clear()
    assert isinstance(SourceReader().read_source(sources[1]), UnreadableError)
    assert len(s3_proxy.requests) <= 2


def test_bucket_variables_apply_to_the_named_bucket_only(bucket, s3_proxy, monkeypatch):
    def get_header_values(name):
        s3_proxy.requests.clear()
        with suppress(PermissionError):  # the server's buckets are not public
            SourceReader().read_batch(list_sources(bucket))
        requests = [request for request in s3_proxy.requests if request.method == "GET"]
        return [name in map(str.lower, request.headers) for request in requests]

    (bucket / "a.jpg").write_bytes(b"photo")
    monkeypatch.setenv(remote.PUBLIC_BUCKETS_VARIABLE, "other")
    monkeypatch.setenv(remote.REQUESTER_PAYS_VARIABLE, f"other,{bucket.drive}")
    assert get_header_values("authorization") == [True, True]
    assert get_header_values("x-amz-request-payer") == [True, True]
    monkeypatch.setenv(remote.PUBLIC_BUCKETS_VARIABLE, bucket.drive)
    assert get_header_values("authorization") == [False]
