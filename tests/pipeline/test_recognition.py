from difflib import SequenceMatcher
from importlib import metadata

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from helpers import EXAMPLES, find_font, require_recognizers
from wildtext import Pipeline, WildtextError
from wildtext.inference.recognition.tesseract import TesseractRecognizer

SHOPFRONT = EXAMPLES / "shopfront.jpg"
TIBETAN = "བོད་རང་སྐྱོང་ལྗོངས་དཔེ་མཛོད་ཁང་"
CHINESE = "西藏自治区图书馆"


class SizeRecognizer:
    def recognize(self, crops):
        return [(f"{crop.shape[1]}x{crop.shape[0]}", 0.5) for crop in crops]


@pytest.fixture(scope="module")
def reading_pipeline():
    require_recognizers()
    return Pipeline.load(recognize=True)


def render_lines(lines, colors=("white", "black")):
    page = Image.new("RGB", (800, 60 + 110 * len(lines)), colors[0])
    for index, line in enumerate(lines):
        font = ImageFont.truetype(find_font(line[0]), 48)
        ImageDraw.Draw(page).text((50, 110 + 110 * index), line, colors[1], font, anchor="ls")
    return page


@pytest.mark.parametrize(
    ("angle", "colors"),
    [(0, ("navy", "white")), (90, ("white", "black")), (180, ("white", "black"))],
)
def test_pipeline_reads_three_scripts_on_one_page(reading_pipeline, angle, colors):
    lines = [TIBETAN, CHINESE, "Library reading room"]
    result = reading_pipeline(render_lines(lines, colors).rotate(angle, expand=True))
    tibetan, *others = result.text.splitlines()
    assert SequenceMatcher(None, tibetan, TIBETAN).ratio() > 0.9
    assert others == lines[1:]
    assert all(0 <= region.text_score <= 1 for region in result.regions)
    assert min(r.text_score for r in result.regions if r.script != "tibetan") > 0.8


def test_pipeline_reads_vertical_chinese(reading_pipeline):
    page, font = Image.new("RGB", (240, 480), "white"), ImageFont.truetype(find_font("永"), 44)
    for index, character in enumerate(CHINESE):
        ImageDraw.Draw(page).text((100, 40 + 48 * index), character, "black", font)
    assert reading_pipeline(page).text == CHINESE


def test_tesseract_keeps_order_across_processes_and_blank_crops():
    require_recognizers()
    line, blank = np.asarray(render_lines([TIBETAN]))[50:150], np.zeros((1, 1, 3), np.uint8)
    is_text = [index in (1, 2, 16) for index in range(17)]
    results = TesseractRecognizer(threads=2).recognize([line if x else blank for x in is_text])
    assert [text for text, _ in results] == [TIBETAN if x else "" for x in is_text]


@pytest.mark.parametrize("recognizer", [SizeRecognizer(), f"{__name__}:SizeRecognizer"])
def test_custom_recognizer_gets_crops_of_its_script(recognizer):
    recognizers = {"latin": recognizer, "chinese": "none", "tibetan": "none"}
    result = Pipeline.load(recognize=True, recognizers=recognizers)(SHOPFRONT)
    expected = [
        f"{crop.width}x{crop.height}" if region.script == "latin" else None
        for region, crop in zip(result.regions, result.extract_crops(), strict=True)
    ]
    assert [region.text for region in result.regions] == expected
    assert len(result.text.split()) == 4


@pytest.mark.parametrize(
    ("recognizers", "message"),
    [
        ({"latin": "easyocr"}, "unknown recognizer 'easyocr'"),
        ({"latin": "absent_module:Reader"}, "cannot load the recognizer absent_module:Reader"),
        ({"latin": "builtins:dict"}, "has no method `recognize`"),
        ({"latn": "rapidocr"}, "given for latn"),
        ({"tibetan": "tesseract:absent"}, "apt install tesseract-ocr-absent"),
    ],
)
def test_load_rejects_invalid_recognizer(recognizers, message):
    disabled = dict.fromkeys(["latin", "chinese", "tibetan"], "none")
    with pytest.raises(WildtextError, match=message):
        Pipeline.load(recognize=True, recognizers=disabled | recognizers)


def test_load_names_missing_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WildtextError, match="apt install tesseract-ocr-bod"):
        Pipeline.load(recognize=True, recognizers={"latin": "none", "chinese": "none"})
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    with pytest.raises(WildtextError, match="`ocr` extra"):
        Pipeline.load(recognize=True)
