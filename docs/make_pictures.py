"""Draw the examples, with none of the code that makes training data, and the docs' images.

Needs the fonts-noto-core, fonts-noto-cjk and fonts-ddc-uchen packages.
"""

import io
import math
from itertools import count
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from wildtext import Pipeline
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.crops import generate_crop
from wildtext.synthesis.scenes import generate_scene

EXAMPLES = Path(__file__).parents[1] / "examples"
TIBETAN, CHINESE, LATIN = "DDC_Uchen.ttf", "NotoSansCJK-Bold.ttc", "NotoSans-Bold.ttf"


def draw_text(
    image: Image.Image, center: tuple[float, float], text: str, font: str, size: int, color: str
) -> None:
    ImageDraw.Draw(image).text(center, text, color, ImageFont.truetype(font, size), anchor="mm")


def draw_text_on_arc(
    image: Image.Image, center: tuple[int, int], radius: int, text: str, size: int, color: str
) -> None:
    """A positive radius arches the text over the center, and a negative one puts it below."""
    font = ImageFont.truetype(LATIN, size)
    for index, letter in enumerate(text):
        along = font.getlength(text[:index]) + (font.getlength(letter) - font.getlength(text)) / 2
        layer = Image.new("L", image.size)
        draw_text(layer, (center[0], center[1] - radius), letter, LATIN, size, "white")
        degrees = -math.degrees(1.08 * along / radius)
        image.paste(color, mask=layer.rotate(degrees, Image.Resampling.BICUBIC, center=center))


def draw_wall(brick: str, mortar: str) -> Image.Image:
    image = Image.new("RGB", (1200, 900), mortar)
    draw = ImageDraw.Draw(image)
    for row, top in enumerate(range(0, 900, 50)):
        for left in range(-60 * (row % 2), 1200, 120):
            draw.rectangle((left + 2, top + 2, left + 117, top + 47), brick)
    return image


def draw_shopfront() -> Image.Image:
    image = draw_wall("#e4dccb", "#cfc5b0")
    draw = ImageDraw.Draw(image)
    draw.rectangle((110, 70, 1090, 470), "#8c1c1c", "#d9ab3c", 10)
    draw_text(image, (600, 185), "བཀྲ་ཤིས་ཇ་ཁང་།", TIBETAN, 100, "#f3cc5a")
    draw_text(image, (600, 305), "扎西茶馆", CHINESE, 104, "#f3cc5a")
    draw_text(image, (600, 412), "TASHI TEA HOUSE", LATIN, 56, "#fff6e0")
    draw.rectangle((170, 540, 480, 900), "#4a2d1a", "#2b190d", 14)
    draw.ellipse((660, 520, 1020, 880), "#1d4f8f", "#f5f0e1", 8)
    draw_text_on_arc(image, (840, 700), 122, "WELCOME", 58, "#f5f0e1")
    draw_text(image, (840, 745), "欢迎光临", CHINESE, 58, "#f5f0e1")
    return image


def draw_badge() -> Image.Image:
    image = draw_wall("#9a5a44", "#7d4a39")
    ImageDraw.Draw(image).ellipse((210, 60, 990, 840), "#14523c", "#f2e8c9", 14)
    draw_text_on_arc(image, (600, 450), 290, "MOUNTAIN", 104, "#f2e8c9")
    draw_text_on_arc(image, (600, 450), -290, "BAKERY", 104, "#f2e8c9")
    draw_text(image, (600, 450), "1998", LATIN, 130, "#f0b93c")
    return image


def draw_road_sign() -> Image.Image:
    image = Image.new("RGB", (1200, 900), "#8fbce6")
    draw = ImageDraw.Draw(image)
    draw.polygon(
        [(0, 900), (0, 720), (260, 560), (520, 760), (880, 520), (1200, 780), (1200, 900)],
        "#6d6a66",
    )
    draw.rectangle((580, 560, 620, 900), "#b8bcc0")
    draw.rounded_rectangle((220, 130, 980, 590), 30, "#17479e", "white", 8)
    draw_text(image, (600, 255), "ལྷ་ས་གྲོང་ཁྱེར།", TIBETAN, 96, "white")
    draw_text(image, (600, 385), "拉萨市", CHINESE, 110, "white")
    draw_text(image, (600, 510), "Lhasa 25 km", LATIN, 76, "white")
    return image


def draw_synthetic() -> Image.Image:
    """Three scenes, over rows of crops."""
    sheet, assets = Image.new("RGB", (1440, 570), "white"), SynthesisAssets.load()
    for index in range(3):
        image = Image.open(io.BytesIO(generate_scene(assets, 2, index).image))
        sheet.paste(ImageOps.fit(image, (476, 357)), (482 * index, 0))
    crops = (Image.open(io.BytesIO(generate_crop(assets, 0, index).image)) for index in count())
    for top in range(364, sheet.height, 52):
        left = 0
        while left < sheet.width:
            sheet.paste(crop := ImageOps.contain(next(crops), (2000, 48)), (left, top))
            left += crop.width + 4
    return sheet


if __name__ == "__main__":
    for draw_example in (draw_shopfront, draw_badge, draw_road_sign):
        # Seen from a little to one side, through an ordinary lens.
        view = (0.86, 0.02, 30, -0.04, 0.9, 50, -0.00006, 0)
        image = draw_example().transform(
            (1200, 900), Image.Transform.PERSPECTIVE, view, Image.Resampling.BICUBIC
        )
        image.filter(ImageFilter.GaussianBlur(0.7)).save(
            EXAMPLES / f"{draw_example.__name__.removeprefix('draw_')}.jpg", quality=82
        )

    overlay = Image.new("RGB", (2400, 900))
    for left, name in ((0, "shopfront.jpg"), (1200, "badge.jpg")):
        overlay.paste(Pipeline.load()(EXAMPLES / name).draw(), (left, 0))
    overlay.resize((1440, 540)).save(Path(__file__).with_name("overlay.jpg"), quality=88)
    draw_synthetic().save(Path(__file__).with_name("synthetic.jpg"), quality=85)
