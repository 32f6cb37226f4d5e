import errno
import os
import shutil
import subprocess

import pytest

from helpers import EXAMPLES
from labeling_helpers import list_entries, list_sources
from wildtext import WildtextError
from wildtext.sources import local
from wildtext.sources.listing import list_inputs
from wildtext.sources.source import MissingFileError, UnreadableError, uri_to_path

IMAGE_NAMES = ["a.JPG", "b.png", "no-suffix", "wrong.txt"]


def list_names(*inputs):
    return [uri_to_path(source.uri).name for source in list_sources(*inputs)]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "photos/deep [1]").mkdir(parents=True)
    for name in ("a.JPG", "no-suffix", "wrong.txt", "._a.jpg", "deep [1]/b.png"):
        shutil.copy(EXAMPLES / "badge.jpg", tmp_path / "photos" / name)
    (tmp_path / "photos/notes.txt").write_text("BM is how a bitmap starts")
    return tmp_path / "photos"


def test_directory_gives_images_by_suffix_or_content_and_counts_the_rest(directory):
    assert list_names(directory) == IMAGE_NAMES
    assert list_entries(directory).count(None) == 2


def test_directory_larger_than_a_sort_chunk_gives_every_image(directory, monkeypatch):
    monkeypatch.setattr(local, "_MAX_SORTED_ENTRIES", 2)
    assert sorted(list_names(directory)) == IMAGE_NAMES


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("**/*.png", ["b.png"]),
        ("deep [1]", ["b.png"]),
        ("d*", ["b.png"]),
        ("**/deep*", ["b.png"]),
        ("d*/**", ["b.png"]),
        ("*.JPG", ["a.JPG"]),
        ("**", IMAGE_NAMES),
    ],
)
def test_glob_matches_files_and_directories(directory, monkeypatch, pattern, expected):
    monkeypatch.chdir(directory)
    assert list_names(directory / pattern) == list_names(pattern) == expected


@pytest.mark.parametrize("pattern", ["", "**/*.jpg"])
def test_links_between_directories_list_each_image_once_by_its_real_path(tmp_path, pattern):
    directories = [tmp_path / f"root/{index}" for index in range(7)]
    for directory in directories:
        directory.mkdir(parents=True)
        (directory / "a.jpg").touch()
    (tmp_path / "outside.jpg").touch()
    for directory in directories:
        for target in (*directories, tmp_path / "root", tmp_path):
            (directory / f"0-link-{target.name}").symlink_to(target)
    uris = [source.uri for source in list_sources(tmp_path / "root" / pattern)]
    assert uris == [str(directory / "a.jpg") for directory in directories]


def test_link_to_another_directory_is_followed_and_a_pipe_is_skipped(directory, tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/photos").symlink_to(directory)
    os.mkfifo(tmp_path / "links/pipe.jpg")
    assert list_names(tmp_path / "links") == IMAGE_NAMES


def test_link_to_itself_is_an_error_source(directory):
    (directory / "loop").symlink_to("loop")
    errors = {source.uri: source.error for source in list_sources(directory) if source.error}
    assert list(errors) == [str(directory / "loop")]
    assert not isinstance(errors[str(directory / "loop")], UnreadableError)


def test_unreadable_directory_is_an_error_source(directory, monkeypatch):
    scandir = os.scandir

    def deny_deep(path):  # root ignores permissions
        if "deep" in path:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", deny_deep)
        sources = list_sources(directory)
    assert [source.error is None for source in sources] == [True, False, True, True]
    assert isinstance(sources[1].error, UnreadableError)
    assert "cannot list the directory" in str(sources[1].error)


def test_deep_tree_gives_its_images_and_an_error_source_past_the_path_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        for depth in range(2100):
            os.mkdir("d")  # noqa: PTH102
            os.chdir("d")
            if depth == 1200:
                os.close(os.open("a.jpg", os.O_CREAT))
        os.chdir(tmp_path)
        image, too_deep = list_sources(tmp_path)
    finally:
        subprocess.run(["rm", "-r", tmp_path / "d"], check=True)
    assert (image.uri.endswith("/d/a.jpg"), image.error) == (True, None)
    assert "too long" in str(too_deep.error)


def test_uri_of_a_non_unicode_name_leads_back_to_its_file(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.jpg")
    path.touch()
    (source,) = list_sources(tmp_path)
    assert source.uri.isascii()
    assert uri_to_path(source.uri) == path


@pytest.mark.parametrize("name", ["nowhere", "*.nothing", "", "~x.jpg", "ftp://invalid/a.jpg"])
def test_list_inputs_refuses_an_input_that_names_nothing_before_listing(name):
    with pytest.raises(WildtextError, match=r"no such file|not a local path"):
        list_inputs([str(EXAMPLES), name])


def test_text_file_lists_inputs_and_keeps_missing_ones_as_errors(directory):
    lines = f'a.JPG\r\n\r\n "{directory}/deep [1]/b.png" \r\ngone.jpg'
    (directory / "list.txt").write_text(lines, "utf-8-sig")
    assert list_names(directory / "list.txt") == ["a.JPG", "b.png", "gone.jpg"]
    assert isinstance(list_sources(directory / "list.txt")[2].error, MissingFileError)


def test_text_file_expands_a_tilde_only_as_a_home_directory(directory, monkeypatch):
    monkeypatch.setenv("HOME", str(directory / "deep [1]"))
    (directory / "~temp.jpg").touch()
    (directory / "list.txt").write_text("~temp.jpg\n~/b.png\n")
    assert [(source.uri, source.error) for source in list_sources(directory / "list.txt")] == [
        (str(directory / "~temp.jpg"), None),
        (str(directory / "deep [1]/b.png"), None),
    ]


def test_text_file_that_is_not_utf8_is_refused(directory):
    (directory / "list.txt").write_text("a.JPG", "utf-16")
    with pytest.raises(WildtextError, match="not UTF-8"):
        list_sources(directory / "list.txt")
