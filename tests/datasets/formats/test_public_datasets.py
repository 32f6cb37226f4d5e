import json
import zlib

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from wildtext import WildtextError
from wildtext.datasets.formats import icdar, icdar2013, total_text
from wildtext.datasets.formats.registry import read_dataset
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.lazy_image import LazyImage

VERTICES = st.lists(
    st.tuples(st.integers(-99, 9999), st.integers(-99, 9999)), min_size=4, max_size=12
)
TEXTS = st.text(st.characters(categories=["L", "P"], exclude_characters="#"), min_size=1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("ground_truth") / "gt_img_1.txt"


@given(VERTICES, TEXTS | st.sampled_from(["2017", "a,b"]), st.sampled_from(["\n", "\r\n"]))
def test_icdar_reads_any_transcription(file, points, text, end):
    file.write_bytes(f"\ufeff{','.join(map(str, np.ravel(points)))},{text}{end}{end}".encode())
    (word,) = icdar.read_ground_truth(file)
    np.testing.assert_array_equal(word.polygon, points)
    assert not word.ignore


@given(VERTICES, TEXTS)
def test_total_text_reads_wrapped_records(file, points, text):
    xs, ys = ("\n ".join(map(str, axis)) for axis in np.transpose(points))
    record = f"x: [[{xs}]], y: [[ {ys}]], ornt: [u'c'], transcriptions: [u'{text}']\n"
    file.write_text(
        record + "x: [[1 2 3]], y: [[4 5 6]], ornt: [u'#'], transcriptions: [u'#']", "utf-8"
    )
    word, ignored = total_text.read_txt(file)
    np.testing.assert_array_equal(word.polygon, points)
    assert (word.curved, word.ignore, word.script, ignored.ignore) == (True, False, "latin", True)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (icdar.read_ground_truth, "1,1,9,1,9,9,1,9,ok\n\n1;1;9;1;9;9;1;9;no", "line 3: expected"),
        (icdar.read_ground_truth, "1,1,9,1,9,9,1,9", "line 1: expected"),
        (icdar.read_ground_truth, "1,1,9,1,9,9,1,9x,ok", "line 1: expected"),
        (icdar.read_detections, "1,1,9,1,nan,9", "line 1: expected a number, found 'nan'"),
        (
            total_text.read_txt,
            "\nx: [[1 2]], y: [[1]], ornt: [], transcriptions: []",
            "line 2: 2 x",
        ),
        (icdar2013.read_ground_truth, '1 2 3 4 "a"\n1 2 3 "b"', "line 2: expected `left"),
        (icdar2013.read_ground_truth, "1,1,9,1,9,9,1,9,word", "line 1: expected `left"),
        (total_text.read_mat, "not matlab", "not a Total-Text"),
    ],
)
def test_reader_error_names_file_line_and_cause(file, read, text, message):
    file.write_text(text)
    with pytest.raises(WildtextError, match=f"gt_img_1.txt.*{message}"):
        read(file)


@pytest.mark.parametrize("vertex_count", [4, 6, 10])
@pytest.mark.parametrize(
    "text", ["1,000", "1,000,000", "1,234,567", "12,345,678.90", "7,000,000,000"]
)
def test_icdar_does_not_read_a_grouped_number_as_a_vertex(vertex_count, text):
    polygon, transcription = icdar.split_line("100,200," * vertex_count + text)
    assert (len(polygon), transcription) == (vertex_count, text)


def test_icdar_reads_a_sixth_vertex_before_a_numeric_transcription():
    polygon, transcription = icdar.split_line("100,200," * 6 + "300")
    assert (len(polygon), transcription) == (6, "300")


@pytest.mark.parametrize("mark", ["###", "#", '"###"', " ### ", "###,,"])
def test_icdar_reads_ignore_marks_saved_by_spreadsheets(file, mark):
    file.write_text(f"1,1,9,1,9,9,1,9,{mark}\n,,,,,,,,\n")
    assert icdar.read_ground_truth(file)[0].ignore


def test_icdar_refuses_utf16(file):
    file.write_text("1,1,9,1,9,9,1,9,ok", "utf-16")
    with pytest.raises(WildtextError, match="save it as UTF-8"):
        icdar.read_ground_truth(file)


def test_total_text_ignores_exif_and_excludes_test_duplicates(tmp_path):
    images, ground_truth = tmp_path / "Images/Train", tmp_path / "Groundtruth/Polygon/Train"
    images.mkdir(parents=True)
    ground_truth.mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in ("img61.JPG", "img81.jpg"):
        Image.new("RGB", (60, 20)).save(images / name, exif=exif)
    row = ["x:", np.int16([1, 50, 50, 1]), "y:", np.int16([2, 2, 9, 9]), "HI", "C"]
    scipy.io.savemat(ground_truth / "poly_gt_img61.mat", {"polygt": np.array([row], dtype=object)})

    (sample,) = read_dataset("total-text", tmp_path, "train")
    assert LazyImage(sample.image).get_pixels().shape == (20, 60, 3)
    np.testing.assert_array_equal(sample.annotations[0].polygon, make_rectangle(1, 2, 50, 9))
    assert sample.annotations[0].curved


def test_msra_td500_rotates_boxes_and_counts_only_chinese_lines(tmp_path):
    (tmp_path / "train").mkdir()
    Image.new("RGB", (99, 99)).save(tmp_path / "train/a.JPG")
    (tmp_path / "train/a.gt").write_text(f"0 0 10 40 60 20 {np.pi / 2}\n1 0 0 0 9 9 0\n")
    (tmp_path / "scripts.json").write_text(json.dumps({"train/a.JPG": ["chinese", "latin"]}))
    (sample,) = read_dataset("msra-td500", tmp_path, "train")
    np.testing.assert_allclose(
        sample.annotations[0].polygon, [[50, 20], [50, 80], [30, 80], [30, 20]]
    )
    assert [(a.script, a.ignore) for a in sample.annotations] == [
        ("chinese", False),
        ("latin", True),
    ]


@given(st.lists(st.integers(0, 9999), min_size=4, max_size=4), TEXTS, st.sampled_from([" ", ", "]))
def test_icdar2013_reads_both_separators(file, edges, text, gap):
    file.write_text(gap.join([*map(str, edges), f'"{text}, 1"']), "utf-8-sig")
    (word,) = icdar2013.read_ground_truth(file)
    np.testing.assert_array_equal(word.polygon, make_rectangle(*edges))


def test_icdar2013_reads_the_publishers_layout(tmp_path):
    for directory in ("Task12_Images", "Task1_GT"):
        (tmp_path / f"Challenge2_Training_{directory}").mkdir()
    Image.new("RGB", (60, 20)).save(tmp_path / "Challenge2_Training_Task12_Images/100.jpg")
    (tmp_path / "Challenge2_Training_Task1_GT/gt_100.txt").write_text('1 2 50 9 "HI"')
    (sample,) = read_dataset("icdar2013", tmp_path, "train")
    assert (sample.name, sample.annotations[0].script) == ("100", "latin")


def write_coco_text(root, file, key, points=(1, 2, 9, 2, 9, 8, 1, 8)):
    """Image 1 has a legible word and an illegible one, 2 an illegible one, and 3 is `val`."""
    (root / "train2014").mkdir()
    images = {n: {"id": n, "file_name": f"{n}.jpg", "set": "train"} for n in (1, 2, 3)}
    images[3]["set"] = "val"
    for image in images.values():
        Image.new("RGB", (20, 20)).save(root / "train2014" / image["file_name"])
    words = enumerate([(1, "legible"), (1, "illegible"), (2, "illegible"), (3, "legible")], 70)
    anns = {
        number: {"image_id": image, "legibility": legibility, "language": "english", key: points}
        for number, (image, legibility) in words
    }
    (root / file).write_text(json.dumps({"imgs": images, "anns": anns}))


@pytest.mark.parametrize("version", [("COCO_Text.json", "polygon"), ("cocotext.v2.json", "mask")])
def test_coco_text_trains_on_images_with_legible_text(tmp_path, version):
    write_coco_text(tmp_path, *version)
    (sample,) = read_dataset("coco-text", tmp_path, "train")
    assert [(a.script, a.ignore) for a in sample.annotations] == [("latin", False), (None, True)]
    np.testing.assert_array_equal(sample.annotations[0].polygon, make_rectangle(1, 2, 9, 8))
    assert [sample.name for sample in read_dataset("coco-text", tmp_path, "test")] == ["3"]


def test_coco_text_error_names_the_key_or_line(tmp_path):
    write_coco_text(tmp_path, "cocotext.v2.json", "mask", points=[1, 2, 3])
    with pytest.raises(WildtextError, match=r"v2.json: anns.70.mask: .*odd count"):
        read_dataset("coco-text", tmp_path, "train")
    (tmp_path / "cocotext.v2.json").write_text('{\n"imgs": {},\n"anns": {,}}')
    with pytest.raises(WildtextError, match="line 3"):
        read_dataset("coco-text", tmp_path, "train")


def write_files(root, files):
    """Write text, JSON or, for None, a blank 100 x 50 image to each relative path."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", (100, 50)).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


BOX = make_rectangle(10, 5, 50, 25).tolist()
KOREAN_WORD = {
    "points": list(map(str, np.ravel(BOX))),
    "Description": "서울",
    "Don't Care": "false",
}


@pytest.mark.parametrize(
    ("format_name", "files", "script"),
    [
        (
            "vintext",
            {
                "train_images/im0010.jpg": None,
                "unseen_test_images/notes.md": "",
                "test_image/im0011.jpg": None,
                "labels/gt_10.txt": "10,5,50,5,50,25,10,25,VIỆC",
            },
            "latin",
        ),
        (
            "hindi-signs",
            {"Images/0.jpg": None, "Annotation/0.txt": "10,50,50,10,5,5,25,25,##::HINDI"},
            "other",
        ),
        (
            "korean-signs",
            {
                "image/g/a.jpg": None,
                "json/g.json": {"g": {"images": [{"name": "a.jpg", "objects": [KOREAN_WORD]}]}},
            },
            "other",
        ),
        (
            "taiwan-streets",
            {
                "images/val/a.jpg": None,
                "polygons.json": {
                    "a.jpg": {"polygons": [np.divide(BOX, (100, 50)).tolist()], "ignored": []}
                },
            },
            None,
        ),
        (
            "funsd",
            {
                "training_data/images/a.png": None,
                "training_data/annotations/a.json": {
                    "form": [{"words": [{"box": [10, 5, 50, 25], "text": "R&D"}]}]
                },
            },
            "latin",
        ),
        (
            "xfund",
            {
                "image/a.jpg": None,
                "train.json": "a.jpg\t" + json.dumps([{"transcription": "时间", "points": BOX}]),
            },
            "chinese",
        ),
        (
            "tibetan-books",
            {
                "a.png": None,
                "labels.json": {"a.png": [{"polygon": BOX, "script": "tibetan", "ignore": False}]},
            },
            "tibetan",
        ),
    ],
)
def test_reader_reads_the_publishers_layout(tmp_path, format_name, files, script):
    write_files(tmp_path, files)
    (sample,) = read_dataset(format_name, tmp_path, "train")
    (annotation,) = sample.annotations
    assert (annotation.script, annotation.ignore) == (script, False)
    np.testing.assert_allclose(annotation.polygon, BOX)


def test_hindi_signs_splits_are_disjoint(tmp_path):
    write_files(tmp_path, {f"Images/{index:02}.jpg": None for index in range(30)})
    write_files(tmp_path, {f"Annotation/{index:02}.txt": "" for index in range(30)})
    train, test = (
        {int(sample.name) for sample in read_dataset("hindi-signs", tmp_path, split)}
        for split in ("train", "test")
    )
    assert test == {i for i in range(30) if zlib.crc32(b"hi_%03d.jpg" % i) % 100 < 20} != set()
    assert train == set(range(30)) - test


def test_xfund_ignores_phrases_that_are_not_one_region(tmp_path):
    phrases = [("时间", 20), ("账户", 20), ("two words", 20), ("汇丰晋信开放式基", 45)]
    boxes = [
        {"transcription": text, "points": make_rectangle(0, 0, 80, height).tolist()}
        for text, height in phrases
    ]
    write_files(tmp_path, {"image/a.jpg": None, "train.json": f"a.jpg\t{json.dumps(boxes)}"})
    (sample,) = read_dataset("xfund", tmp_path, "train")
    assert [annotation.ignore for annotation in sample.annotations] == [False, False, True, True]


def test_woodblock_lines_are_stacked_without_the_test_print(tmp_path):
    names = "1_proj19_001", "1_proj19_002", "1_TCCG_001"
    write_files(tmp_path, {f"lines/{name}.jpg": None for name in names})
    (folio,) = read_dataset("woodblock-lines", tmp_path, "train")
    ys, xs = np.nonzero(LazyImage(folio.image).get_pixels()[..., 0] == 0)
    first, second = (annotation.polygon for annotation in folio.annotations)
    assert (first[0, 1], first[2, 1], second[2, 1]) == (ys.min(), second[0, 1], ys.max() + 1)
    assert first[:2, 0] == pytest.approx([xs.min(), xs.max()], abs=2)
    assert [s.name for s in read_dataset("woodblock-lines", tmp_path, "test")] == ["1_TCCG"]
