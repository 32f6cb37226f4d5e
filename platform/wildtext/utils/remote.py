"""Object stores: S3, and Google Cloud Storage and Azure Blob Storage through fsspec extras."""

import os
from functools import cache
from pathlib import Path
from typing import Any, cast

from wildtext.errors import WildtextError

REMOTE_PREFIXES = ("s3://", "gs://", "az://")
# Comma-separated bucket names. They are variables so that every command and worker sees them.
PUBLIC_BUCKETS_VARIABLE = "WILDTEXT_PUBLIC_BUCKETS"
REQUESTER_PAYS_VARIABLE = "WILDTEXT_REQUESTER_PAYS_BUCKETS"
_EXTRAS = {"gs": "gcs", "az": "azure"}


def split_url(url: str) -> tuple[str, str, str]:
    """Return the scheme, bucket and key. No character in the key is special."""
    scheme, _, path = url.partition("://")
    bucket, _, key = path.partition("/")
    return scheme, bucket, key


def make_remote_path(url: str) -> Path:
    """Return an object with the methods of `Path` for `url`, without a request."""
    scheme, bucket, _ = split_url(url)
    options = dict(_get_storage_options(scheme, bucket))
    if scheme == "s3":
        from wildtext.utils.s3 import RetryingS3Path

        return cast(Path, RetryingS3Path(url, **options))
    from upath import UPath

    get_filesystem(url)  # reports a missing extra
    return cast(Path, UPath(url, **options))


def get_filesystem(url: str) -> Any:
    """Return the fsspec file system of the bucket in `url`."""
    scheme, bucket, _ = split_url(url)
    return _create_filesystem(scheme, _get_storage_options(scheme, bucket), os.getpid())


def require_response(url: str) -> None:
    """Fail at once if the S3 server is unreachable, which is usually a wrong endpoint."""
    scheme, bucket, _ = split_url(url)
    if scheme == "s3":
        get_filesystem(url).require_response(bucket)


@cache
def _create_filesystem(scheme: str, options: tuple[tuple[str, Any], ...], pid: int) -> Any:
    """`pid` is part of the cache key, because a client does not survive a fork."""
    if scheme == "s3":
        from wildtext.utils.s3 import RetryingS3FileSystem

        return RetryingS3FileSystem(**dict(options))
    import fsspec

    try:
        return fsspec.filesystem(scheme, **dict(options))
    except ImportError as error:
        raise WildtextError(
            f"{scheme}:// paths need wildtext's `{_EXTRAS[scheme]}` extra"
        ) from error


def _get_storage_options(scheme: str, bucket: str) -> tuple[tuple[str, Any], ...]:
    def is_listed_in(variable: str) -> bool:
        return bucket in os.environ.get(variable, "").replace(",", " ").split()

    # Other processes write to the bucket too, so a cached listing would be stale.
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_listed_in(PUBLIC_BUCKETS_VARIABLE):
        options |= {"token": "anon"} if scheme == "gs" else {"anon": True}
    if is_listed_in(REQUESTER_PAYS_VARIABLE) and scheme != "az":
        options["requester_pays"] = True
    return tuple(options.items())
