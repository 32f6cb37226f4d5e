import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from helpers import WORDS, find_font
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.lazy_image import LazyImage
from wildtext.pipeline.stages import DetectedImage
from wildtext.structures.detections import Detections
from wildtext.structures.region import group_lines

CHINESE = "天地玄黄宇宙洪荒日月盈昃辰宿列张寒来暑往秋收冬藏闰余成岁律吕调阳云腾致雨露结为霜金生丽水"


def render_columns(column_count):
    """Return a page of Latin text, and a point inside each word in reading order."""
    page, rng, centers = Image.new("RGB", (1000, 330), "white"), np.random.default_rng(0), []
    draw, pitch = ImageDraw.Draw(page), 980 // column_count
    for column in range(column_count):
        for y in range(40, 300, 44):
            x = 30 + column * pitch
            for word in rng.choice(WORDS, 12):
                if (end := x + draw.textlength(word, font_size=26)) > (column + 1) * pitch - 15:
                    break
                draw.text((x, y), word, "black", font_size=26)
                centers.append(((x + end) / 2, y + 17))
                x = end + 12
    return page, np.array(centers)


def get_ordered_polygons(result):
    return np.array([region.polygon for line in group_lines(result.regions) for region in line])


@pytest.mark.parametrize(
    ("column_count", "quarter_turns"), [(1, 0), (2, 0), (3, 0), (2, 1), (2, 2), (2, 3)]
)
def test_pipeline_orders_columns_on_turned_pages(pipeline, column_count, quarter_turns):
    page, centers = render_columns(column_count)
    turned = page.rotate(90 * quarter_turns, expand=True)
    points = get_ordered_polygons(pipeline(turned)) @ np.array([1, 1j])
    upright = (points - complex(*turned.size) / 2) * 1j**quarter_turns + complex(*page.size) / 2
    indices = np.abs(upright.mean(axis=1)[:, None] - centers @ np.array([1, 1j])).argmin(axis=1)
    assert len(indices) > 0.9 * len(centers)
    assert (np.diff(indices) > 0).all()
    assert (upright[:, 0].real < upright[:, 4].real).all()


def test_pipeline_orders_vertical_chinese_from_right_to_left(pipeline):
    page, font = Image.new("RGB", (420, 460), "white"), ImageFont.truetype(find_font("永"), 40)
    for index, character in enumerate(CHINESE[:40]):
        position = 340 - index // 8 * 75, 40 + index % 8 * 44
        ImageDraw.Draw(page).text(position, character, "black", font)
    boxes = [make_rectangle(left, 45, left + 44, 405) for left in range(38, 400, 75)]
    columns, image = ribbons.from_polygons(boxes), LazyImage(page)
    columns[::2] = columns[::2, ::-1, ::-1]  # a detector gives a column in either direction
    crops = pipeline.classifier.extract_crops(image, columns)
    detected = DetectedImage(*page.size, Detections(columns, np.ones(5)), crops)
    (regions,) = pipeline.classification_stage([detected])
    assert [region.reading_order for region in regions] == [4, 3, 2, 1, 0]
    assert [region.polygon[0] for region in regions] == [box[1].tolist() for box in boxes]
