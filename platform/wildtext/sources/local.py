"""Listing local files, directories and globs."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from itertools import batched
from operator import attrgetter
from pathlib import Path

from wildtext.errors import ImageError
from wildtext.imaging.decode import count_pages
from wildtext.sources.archives import is_archive
from wildtext.sources.source import (
    ListedContainer,
    ListingEntry,
    Source,
    has_image_suffix,
    is_ignored_path,
    make_read_error,
    path_to_uri,
)

# Building a Path for each file would double the listing's time, so this module passes strings.
# ruff: noqa: PTH111, PTH112, PTH113, PTH114, PTH116, PTH207

_MAX_SORTED_ENTRIES = 20_000  # a larger directory is sorted in chunks, to bound memory

type PathFilter = Callable[[str], object]


def list_files(name: str, excluded_directory: str | None = None) -> Iterator[ListingEntry]:
    """Return the entries of a file, a directory or a glob.

    Raises:
        FileNotFoundError: `name` matches nothing. This is raised by the call itself.
    """
    path = make_absolute(name)
    walker = _DirectoryWalker(excluded_directory)
    if os.path.isdir(path):
        return walker.walk_tree(path)
    if os.path.isfile(path) or os.path.islink(path):
        return iter([stat_file(path)])
    pattern = os.path.expanduser(name)
    if not (parts := re.fullmatch(r"(.*?/)??(\*\*(?:/.*)?)", pattern, re.DOTALL)):
        matches = map(make_absolute, _expand_glob(pattern))
        return (entry for match in matches for entry in walker.walk_match(match))
    # `glob` follows every link under `**`, however often it leads to the same directory.
    roots = map(make_absolute, _expand_glob(parts[1] or "./"))
    expression = glob.translate(parts[2].rstrip("/"), recursive=True).removesuffix(r"\z")
    matcher = re.compile(rf"{expression}(?:/|\z)")

    def walk_root(root: str) -> Iterator[ListingEntry]:
        start = len(root.rstrip("/")) + 1
        return walker.walk_tree(root, lambda path: matcher.match(path, start))

    return (entry for root in roots for entry in walk_root(root))


def make_absolute(name: str) -> str:
    path = Path(os.path.expanduser(name)).absolute()
    # Links are kept as they were named, except where ".." makes that ambiguous.
    return str(path.resolve() if ".." in path.parts else path)


def stat_file(path: str) -> Source:
    """Return the source at `path`, with an error if it cannot be examined."""
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        return Source(path_to_uri(path), "", error=make_read_error(error))
    return Source(path_to_uri(path), f"{status.st_size}:{status.st_mtime_ns}", status.st_size)


def _expand_glob(pattern: str) -> list[str]:
    if not (matches := sorted(glob.glob(pattern))):
        raise FileNotFoundError(pattern)
    return matches


class _DirectoryWalker:
    """Visits each directory once, however many links lead to it, and without recursion."""

    def __init__(self, excluded_directory: str | None) -> None:
        self._excluded_directory = excluded_directory
        self._visited: set[tuple[int, int]] = set()

    def walk_match(self, path: str) -> Iterator[ListingEntry]:
        return self.walk_tree(path) if os.path.isdir(path) else iter([_examine_file(path)])

    def walk_tree(self, root: str, accept: PathFilter = bool) -> Iterator[ListingEntry]:
        # Links come last, so that a directory that is reachable both ways keeps its real path.
        roots, real_root = [root], Path(root).resolve()
        for path in roots:
            stack = [self._scan_directory(path)]
            while stack:
                entry = next(stack[-1], None)
                if entry is None:
                    stack.pop()
                elif not isinstance(entry, os.DirEntry):
                    yield entry
                elif is_ignored_path(entry.name):
                    yield from [None] if accept(entry.path) else []
                elif entry.is_dir(follow_symlinks=False):
                    stack.append(self._scan_directory(entry.path))
                elif entry.is_symlink() and os.path.isdir(entry.path):
                    if not real_root.is_relative_to(os.path.realpath(entry.path)):
                        roots.append(entry.path)
                elif accept(entry.path):
                    is_image = entry.is_file(follow_symlinks=False) and has_image_suffix(entry.name)
                    yield stat_file(entry.path) if is_image else _examine_file(entry.path)

    def _scan_directory(self, path: str) -> Iterator[os.DirEntry[str] | ListedContainer | Source]:
        try:
            status = os.stat(path)
            identity = status.st_dev, status.st_ino or hash(os.path.realpath(path))
            if identity in self._visited or self._is_excluded(status):
                return
            self._visited.add(identity)
            with os.scandir(path) as entries:
                for chunk in batched(entries, _MAX_SORTED_ENTRIES):
                    yield from sorted(chunk, key=attrgetter("name"))
        except OSError as error:
            description = "cannot list the directory"
            yield Source(path_to_uri(path), "", error=make_read_error(error, description))
        else:
            yield ListedContainer(path_to_uri(path))

    def _is_excluded(self, status: os.stat_result) -> bool:
        path = self._excluded_directory  # it may be created during the walk
        return bool(path and os.path.isdir(path) and os.path.samestat(status, os.stat(path)))


def _examine_file(path: str) -> Source | None:
    """Take a file by its suffix, so that a damaged image is reported, or else by its header."""
    source = stat_file(path)
    if source.error:  # a broken link, which may have led to a directory of images
        return source
    if not os.path.isfile(path):
        return None
    if has_image_suffix(path) or is_archive(path):
        return source
    try:
        count_pages(path)
    except ImageError as error:
        return source if error.retry else None
    return source
