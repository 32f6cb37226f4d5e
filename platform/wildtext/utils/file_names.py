"""File names that are valid on every file system and do not collide."""

import hashlib
import re
from pathlib import PurePosixPath

_MAX_STEM_BYTES = 80
_UNSAFE_CHARACTER = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[. ]|[. ]$')


def make_image_name(uri: str, page: int) -> str:
    """Return `STEM-DIGEST`, plus `-pageN` from page 2 on. The digest separates equal stems."""
    sanitized = re.sub(r"[^\w\u0f40-\u0fbc]+", "-", PurePosixPath(uri).stem).strip("-")
    stem = sanitized.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") or "image"
    digest = hashlib.sha256(uri.encode()).hexdigest()[:16]
    return f"{stem}-{digest}" + (f"-page{page}" if page > 1 else "")


def make_directory_name(script: str) -> str:
    """Return `script` with the characters that a file system reserves percent-encoded."""
    return _UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", script)
