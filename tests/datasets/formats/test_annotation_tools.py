"""Files as annotation tools save them. Those in cases/ are minimal examples."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image

from helpers import invoke_cli
from wildtext import WildtextError
from wildtext.datasets.formats.labels import infer_script
from wildtext.datasets.formats.registry import open_dataset
from wildtext.geometry.polygons import make_rectangle

CASES = Path(__file__).parent / "cases"
QUAD = [[50, 50], [200, 90], [190, 130], [40, 90]]
LS_BOX = make_rectangle(40, 30, 200, 60)


def read_samples(format_name, path):
    return list(open_dataset(format_name, CASES / path, "train").samples)


def read_annotations(format_name, path):
    return [a for sample in read_samples(format_name, path) for a in sample.annotations]


def write_ppocr(directory, labels, references=("a.jpg",)):
    Image.new("RGB", (99, 99)).save(directory / "a.jpg")
    boxes = json.dumps([{"transcription": label, "points": QUAD} for label in labels])
    (directory / "Label.txt").write_text("".join(f"{name}\t{boxes}\n" for name in references))


@pytest.mark.parametrize(
    ("format_name", "path", "script", "polygon"),
    [
        ("label-studio", "ls-ocr-regions/t.json", "tibetan", LS_BOX),
        ("label-studio", "label-studio/ocr-template.json", None, make_rectangle(48, 36, 192, 72)),
        ("label-studio", "ls-ocr-key/t.json", "latin", LS_BOX),
        ("label-studio", "ls-upload/t.json", "latin", LS_BOX),
        ("label-studio", "ls-s3/t.json", "latin", LS_BOX),
        ("label-studio", "label-studio/upload.json", "latin", make_rectangle(48, 36, 192, 72)),
        ("label-studio", "label-studio/rect.json", "latin", make_rectangle(4.8, 3.6, 100.8, 39.6)),
        (
            "label-studio",
            "ls-rectangle/t.json",
            "latin",
            [[40, 30], [152.8, 71], [142.5, 99.2], [29.7, 58.2]],
        ),
        *(
            ("coco", path, "latin", [[163, 55.9], [263, 229.1], [237, 244.1], [137, 70.9]])
            for path in (
                "cvat-rotated/instances_default.json",
                "cvat-layout/annotations/instances_default.json",
            )
        ),
        ("coco", "coco/null-seg.json", "latin", make_rectangle(10, 10, 110, 50)),
        ("coco", "coco/empty-seg.json", "latin", make_rectangle(10, 10, 110, 50)),
        ("labelme", "labelme-oriented", "latin", QUAD),
        ("labelme", "labelme-embedded", "latin", QUAD),
    ],
)
def test_reader_returns_the_one_annotated_region(format_name, path, script, polygon):
    (annotation,) = read_annotations(format_name, path)
    assert (annotation.script, annotation.ignore) == (script, script is None)
    np.testing.assert_allclose(annotation.polygon, polygon, atol=0.1)


def test_labelme_reads_a_circle():
    (circle,) = read_annotations("labelme", "labelme-circle")
    np.testing.assert_allclose(np.linalg.norm(circle.polygon - 50, axis=1), np.hypot(150, 40))
    assert shapely.Polygon(circle.polygon).area > 3 * (150**2 + 40**2)


def test_labelme_reads_subdirectories():
    assert sorted(sample.name for sample in read_samples("labelme", "labelme-sub")) == ["a", "b"]


def test_label_studio_refuses_brush_masks():
    with pytest.raises(WildtextError, match="task 1: brush masks"):
        read_samples("label-studio", "label-studio/brush.json")


@pytest.mark.parametrize(
    ("format_name", "path", "note"),
    [
        ("label-studio", "label-studio/one-reviewed.json", "1 tasks without a submitted"),
        ("coco", "coco/orphan.json", "1 annotations were left out"),
        ("ppocr", "ppocr-transcriptions", "1 labels were read as transcriptions"),
    ],
)
def test_prepare_counts_what_it_leaves_out(tmp_path, format_name, path, note):
    assert note in invoke_cli("prepare", format_name, CASES / path, "--out", tmp_path).stdout


def test_ppocr_reads_the_image_of_each_line():
    expected = {(CASES / "ppocr-subfolders" / n).read_bytes() for n in ("1.jpg", "day2/1.jpg")}
    images = {sample.image for sample in read_samples("ppocr", "ppocr-subfolders")}
    assert (len(images), images) == (2, expected)


def test_ppocr_never_substitutes_an_image_of_the_same_name(tmp_path):
    write_ppocr(tmp_path, ["latin"], ["a.jpg", "day2/a.jpg"])
    with pytest.raises(WildtextError, match=r"both a\.jpg and day2/a\.jpg resolve to"):
        read_samples("ppocr", tmp_path)
    (tmp_path / "day2").mkdir()
    with pytest.raises(WildtextError, match=r"found no image day2/a\.jpg"):
        read_samples("ppocr", tmp_path)


def test_ppocr_does_not_make_classes_of_transcriptions():
    scripts = [a.script for a in read_annotations("ppocr", "ppocr-transcriptions")]
    assert scripts == ["latin", None, "latin"]


@pytest.mark.parametrize(
    ("labels", "class_list", "expected"),
    [
        (["other", "出口", "བོད", "!"], None, ["latin", "chinese", "tibetan", None]),
        (
            ["tibetan", "Chinese", "ranjana", "EXIT"],
            None,
            ["tibetan", "chinese", "ranjana", "latin"],
        ),
        (["梵文", "梵文", "出口"], "梵文\r\n", ["梵文", "梵文", "chinese"]),
    ],
)
def test_ppocr_distinguishes_class_names_from_transcriptions(
    tmp_path, labels, class_list, expected
):
    write_ppocr(tmp_path, labels)
    if class_list:
        (tmp_path / "classes.txt").write_text(class_list)
    assert [a.script for a in read_annotations("ppocr", tmp_path / "Label.txt")] == expected


def test_icdar_reads_the_script_column_of_mlt():
    annotations = read_annotations("icdar", "icdar-numbers")
    assert [(a.script, a.ignore) for a in annotations] == [("latin", False), (None, True)]


def test_icdar_pairs_files_across_directories(tmp_path):
    for directory in ("training_img", "training_gt", "figures"):
        (tmp_path / directory).mkdir()
    shutil.copy(CASES / "icdar-numbers/a.jpg", tmp_path / "training_img")
    shutil.copy(CASES / "icdar-numbers/a.jpg", tmp_path / "figures/plot.jpg")
    (tmp_path / "training_gt/gt_a.txt").write_text("1,1,9,1,9,9,1,9,CHẤT")
    dataset = open_dataset("icdar", tmp_path, "train")
    assert [a.script for sample in dataset.samples for a in sample.annotations] == ["latin"]
    assert dataset.notes["images in directories without ground truth were left out"] == 1


def test_evaluate_does_not_read_a_million_as_a_vertex():
    arguments = CASES / "icdar-million/gt", "--detections", CASES / "icdar-million/res", "--json"
    scores = json.loads(invoke_cli("evaluate", "files", *arguments).stdout)["scores"]
    assert [row["f"] for row in scores] == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("Việt", "latin"), ("\uff21\uff11", "latin"), ("25%", "latin"), ("7号线", "chinese"),
        ("༢༥", "tibetan"), ("東京タワー", "other"), ("서울", "other"), ("दिल्ली", "other"),
        ("30 µm", "latin"), ("…", None),
    ],
)  # fmt: skip
def test_infer_script_uses_letters_and_digits(text, script):
    assert infer_script(text) == script
