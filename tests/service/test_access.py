import pytest
from fastapi import HTTPException, Request

from helpers import LOOPBACK_ADDRESSES
from wildtext.service.access import require_local_client


def make_request(headers, address="127.0.0.1"):
    raw_headers = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    return Request({"type": "http", "server": (address, 8000), "headers": raw_headers})


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost", "LOCALHOST.:9", "[::1]:8000"])
def test_require_local_client_accepts_only_loopback_address(host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    for address in LOOPBACK_ADDRESSES:
        require_local_client(make_request(headers, address))
    with pytest.raises(HTTPException, match=r"arrived at the address 192\.0\.2\.1"):
        require_local_client(make_request(headers, "192.0.2.1"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Host", "other.test:8000"),
        ("Host", "localhost.other.test"),
        ("Host", "127.0.0.1.other.test"),
        ("Host", "localhost:80@other.test"),
        ("Host", ""),
        ("Origin", "https://other.test"),
        ("Origin", "http://localhost:3000"),
        ("Origin", "null"),
        ("Forwarded", "for=192.0.2.1"),
        ("X-Forwarded-For", "192.0.2.1"),
        ("X-Forwarded-Proto", "https"),
        ("X-Real-IP", "192.0.2.1"),
        ("Via", "1.1 proxy"),
    ],
)
def test_require_local_client_names_foreign_header(name, value):
    with pytest.raises(HTTPException, match=f"(?i)^403: .*WILDTEXT_TOKEN.* {name}"):
        require_local_client(make_request({"Host": "localhost:8000", name: value}))
