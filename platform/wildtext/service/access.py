"""Request authorization."""

import hmac
import os
import re

from fastapi import HTTPException, Request

from wildtext.service.config import TOKEN_VARIABLE, is_loopback

_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:]+))(?::\d*)?")
_PROXY_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip|(cf-connecting|true-client)-ip")


def require_token(request: Request, token: str) -> None:
    """Raise `HTTPException` 401 unless `request` has the bearer `token`."""
    # Bytes, because str.strip would also remove 0x85 and 0xA0, which end some UTF-8 characters.
    header = request.headers.get("authorization", "").encode("latin-1")
    scheme, _, client_token = header.partition(b" ")
    if scheme.lower() != b"bearer" or not client_token:
        message = "send `Authorization: Bearer TOKEN`"
    elif not hmac.compare_digest(client_token.strip(), os.fsencode(token)):
        message = "wrong token"
    else:
        return
    raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def require_local_client(request: Request) -> None:
    """Raise `HTTPException` 403 unless `request` comes directly from this machine's user.

    A loopback connection does not prove that: a reverse proxy opens one for remote clients, and a
    browser opens one for any web page (cross-site requests and DNS rebinding).
    """
    host, origin = request.headers.get("host", "localhost"), request.headers.get("origin")
    match = _HOST_HEADER.fullmatch(host)
    if not is_loopback(address := request.scope["server"][0]):
        cause = f"it arrived at the address {address}"
    elif not (match and is_loopback(match["ipv6"] or match["name"])):
        cause = f"its Host is {host}"
    elif origin is not None and origin.lower() != f"http://{host.lower()}":
        cause = f"its Origin is {origin}"
    elif header := next(filter(_PROXY_HEADER.fullmatch, request.headers), None):
        cause = f"it has the proxy header {header}"
    else:
        return
    raise HTTPException(
        403, f"the server has no {TOKEN_VARIABLE}, so it serves only local requests, and {cause}"
    )
