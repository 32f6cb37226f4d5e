"""Service settings, from the command line or the `args` of a Serve config."""

import os
from contextlib import suppress
from ipaddress import ip_address

from pydantic import ConfigDict, PositiveFloat, PositiveInt

from wildtext.config.base import FrozenConfig

TOKEN_VARIABLE = "WILDTEXT_TOKEN"
"""The environment variable of the bearer token, which keeps it out of configs and `ps`."""


class ServiceConfig(FrozenConfig):
    """The access rule and the request limits of the HTTP API."""

    model_config = ConfigDict(allow_inf_nan=False)

    allow_anonymous: bool = False
    """Without a token, also serve requests that are not local."""
    max_request_mib: PositiveFloat = 32
    """The maximum size of a request body."""
    max_crops: PositiveInt = 256
    """The maximum number of files in one `/v1/classify` request."""
    max_requests: PositiveInt = 32
    """The maximum number of requests in inference per ingress replica."""
    timeout: PositiveFloat = 60
    """Seconds allowed for an upload, and again for its inference."""


def get_token() -> str:
    """Return the bearer token, or "" if none is set. A token file's final newline is stripped."""
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    with suppress(ValueError):
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    return host.lower().removesuffix(".") == "localhost"
