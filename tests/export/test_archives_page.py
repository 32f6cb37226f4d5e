"""Runs the commands and the query of docs/archives.md."""

import re
import shlex
import shutil
from pathlib import Path

import pypdfium2
from PIL import Image

from helpers import EXAMPLES, invoke_cli, require_recognizers

PAGE = Path(__file__).parents[2] / "docs/archives.md"


def test_archives_page_finds_tibetan_and_writes_searchable_pdfs(tmp_path, monkeypatch):
    require_recognizers()
    monkeypatch.chdir(tmp_path)
    (archive := tmp_path / "archive").mkdir()
    shutil.copy(EXAMPLES / "shopfront.jpg", archive)
    (archive / "damaged.jpg").write_bytes(b"damaged")
    with Image.open(EXAMPLES / "road_sign.jpg") as sign:
        blank = Image.new("L", (99, 60), 255)
        blank.save(archive / "book.pdf", save_all=True, append_images=[sign], resolution=200)

    variables = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "python":
            exec(code, variables)
        else:
            for line in code.splitlines():
                invoke_cli(*shlex.split(line)[1:], check=True)

    pages = variables["pages"].fetchall()
    assert [(Path(uri).name, page) for uri, page, _ in pages] == [
        ("book.pdf", 2),
        ("shopfront.jpg", 1),
    ]
    assert [Path(row[0]).name for row in variables["errors"].fetchall()] == ["damaged.jpg"]
    assert [len(pypdfium2.PdfDocument(p)) for p in sorted(Path("searchable").iterdir())] == [2, 1]
    assert len(list(Path("alto").glob("*.xml"))) == 3
    text = pypdfium2.PdfDocument("archive.pdf")[2].get_textpage().get_text_range()
    assert "ཤིས" in pages[1][2]
    assert all(word in text for word in (pages[1][2], "扎西茶馆", "TASHI")), text
