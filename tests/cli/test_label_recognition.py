import json

from helpers import EXAMPLES, invoke_cli, require_recognizers
from wildtext.store.reader import read_labels


def test_label_recognize_stores_text_and_engines(tmp_path):
    require_recognizers()
    command = "label", EXAMPLES / "shopfront.jpg", "--out", tmp_path
    assert invoke_cli(*command, "--recognize").returncode == 0
    (regions,) = read_labels(tmp_path)["regions"].to_pylist()
    assert {region["script"] for region in regions if region["text"]} == {
        "tibetan",
        "chinese",
        "latin",
    }
    assert sorted(region["reading_order"] for region in regions) == list(range(len(regions)))
    engines = json.loads((tmp_path / "_labels.json").read_text())["recognizers"]
    assert engines["tibetan"].startswith("tesseract:bod 5.")

    resumed = invoke_cli(*command, "--recognize", "--recognizer", "tibetan=none")
    assert resumed.returncode == 1
    assert "recognizers=" in resumed.stderr


def test_label_reports_invalid_engine_before_writing(tmp_path):
    options = "--out", tmp_path / "labels", "--recognize", "--recognizer", "chinese=easyocr"
    result = invoke_cli("label", EXAMPLES, *options)
    assert "unknown recognizer 'easyocr'" in result.stderr
    assert not (tmp_path / "labels").exists()
