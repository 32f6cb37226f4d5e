import json
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from helpers import EXAMPLES, invoke_cli
from wildtext import WildtextError
from wildtext.datasets.formats.registry import WRITABLE_FORMATS, open_dataset, read_dataset
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.export.exporter import RegionFilter, export_labels
from wildtext.imaging.lazy_image import LazyImage
from wildtext.store.labeled_images import read_labeled_images
from wildtext.store.reader import read_labels
from wildtext.utils.file_names import make_directory_name


def is_same_page(sample, labeled, tolerance_px):
    regions = labeled.row["regions"]
    return (
        [a.script for a in sample.annotations] == [region["script"] for region in regions]
        and all(
            np.allclose(annotation.polygon, region["polygon"], atol=tolerance_px)
            for annotation, region in zip(sample.annotations, regions, strict=True)
        )
        and np.array_equal(LazyImage(sample.image).get_pixels(), labeled.image.get_pixels())
    )


@pytest.mark.parametrize(
    ("format_name", "tolerance_px"),
    [
        *((name, 1e-3) for name in ("jsonl", "coco", "label-studio", "labelme")),
        *((name, 0.5) for name in ("ppocr", "icdar")),
    ],
)
def test_export_round_trips_polygons_scripts_and_pixels(
    labels_directory, tmp_path, format_name, tolerance_px
):
    export_labels(labels_directory, format_name, tmp_path / "deep/er/out")
    samples = list(read_dataset(format_name, tmp_path / "deep/er/out", "train"))
    rows = [row for row in read_labels(labels_directory).to_pylist() if not row["error"]]
    assert len(samples) == len(rows) == 7
    assert all(path.is_relative_to(tmp_path / "deep/er") for path in tmp_path.rglob("*.*"))
    for labeled in read_labeled_images(rows):
        samples.remove(next(s for s in samples if is_same_page(s, labeled, tolerance_px)))


def test_export_coco_agrees_with_pycocotools(labels_directory, tmp_path):
    summary = export_labels(labels_directory, "coco", tmp_path / "coco.json")
    coco = COCO(tmp_path / "coco.json")
    assert (len(coco.anns), summary.error_row_count) == (summary.region_count, 1)
    assert {c["name"] for c in coco.cats.values()} == {"tibetan", "chinese", "latin"}
    assert all((tmp_path / image["file_name"]).is_file() for image in coco.imgs.values())
    for instance in coco.anns.values():
        ys, xs = np.nonzero(coco.annToMask(instance))
        assert len(xs) == pytest.approx(instance["area"], rel=0.05)
        assert [xs.min(), ys.min()] == pytest.approx(instance["bbox"][:2], abs=3)


def test_export_crops_are_rectified_and_grouped_by_script(labels_directory, tmp_path, pipeline):
    summary = export_labels(
        labels_directory, "crops", tmp_path, RegionFilter(["tibetan", "chinese"])
    )
    crops = list(tmp_path.glob("*/*.png"))
    assert len(crops) == summary.region_count > 3
    assert all(pipeline.classify(crop).script == crop.parent.name for crop in crops)
    assert all(Image.open(crop).width > Image.open(crop).height for crop in tmp_path.glob("tib*/*"))


def test_export_filter_drops_regions_and_images_without_a_match(labels_directory, tmp_path):
    output = tmp_path / "rows.jsonl"
    arguments = "--format", "jsonl", "--out", output, "--script", "tibetan"
    invoke_cli("export", labels_directory, *arguments, check=True)
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert [{region["script"] for region in row["regions"]} for row in rows] == [{"tibetan"}] * 2
    summary = export_labels(labels_directory, "jsonl", tmp_path / "0", RegionFilter(min_score=1))
    assert summary.image_count == 0
    with pytest.raises(WildtextError, match="no region is Tibetan: the labels have chinese"):
        export_labels(labels_directory, "jsonl", tmp_path / "typo", RegionFilter(["Tibetan"]))
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("format_name", WRITABLE_FORMATS)
def test_export_overwrites_nothing(labels_directory, tmp_path, format_name):
    (tmp_path / "mine").write_text("mine")
    for output in (tmp_path / "mine", tmp_path, labels_directory / "inside"):
        with pytest.raises(WildtextError, match=r"already exists|inside the labels"):
            export_labels(labels_directory, format_name, output)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_export_to_s3_round_trips(labels_directory, bucket):
    summary = export_labels(labels_directory, "coco", bucket / "a.json", RegionFilter(["tibetan"]))
    samples = list(read_dataset("coco", bucket / "a.json", "train"))
    assert sum(len(sample.annotations) for sample in samples) == summary.region_count > 0


def test_export_label_studio_corrections_become_shards(labels_directory, tmp_path):
    export_labels(labels_directory, "label-studio", file := tmp_path / "tasks.json")
    tasks = json.loads(file.read_text())
    task = next(task for task in tasks if task["predictions"][0]["result"])
    result = task["predictions"][0]["result"][0]
    result["value"]["polygonlabels"] = ["ranjana"]
    task["annotations"] = [{"result": [result]}]
    file.write_text(json.dumps(tasks))

    run = invoke_cli(
        "prepare", "label-studio", file, "--val-share", 0, "--out", tmp_path / "shards"
    )
    assert "1 ranjana" in run.stdout
    (sample,) = ShardedDataset.open(tmp_path / "shards").read_samples("train")
    assert [annotation.script for annotation in sample.annotations] == ["ranjana"]


def test_export_ppocr_survives_the_rewrite_of_its_label_file(labels_directory, tmp_path):
    export_labels(labels_directory, "ppocr", tmp_path)
    lines = (tmp_path / "Label.txt").read_text().splitlines()
    (tmp_path / "Label.txt").write_text(lines[0])
    assert (tmp_path / "Cache.cach").read_text().splitlines() == lines
    assert all(line.startswith(f"{tmp_path.name}/") for line in lines)
    dataset = open_dataset("ppocr", tmp_path, "train")
    assert dataset.sample_count == 1
    assert dataset.notes["images that were not confirmed in PPOCRLabel were left out"] == 6


def test_export_jsonl_keeps_the_dpi(tmp_path):
    Image.new("L", (144, 72)).save(tmp_path / "page.pdf", resolution=72)
    invoke_cli(
        "label", tmp_path / "page.pdf", "--dpi", 100, "--out", tmp_path / "labels", check=True
    )
    export_labels(tmp_path / "labels", "jsonl", tmp_path / "rows.jsonl")
    (sample,) = read_dataset("jsonl", tmp_path / "rows.jsonl", "train")
    assert LazyImage(sample.image).width == 200


def test_export_leaves_out_missing_and_replaced_images(tmp_path):
    images = shutil.copytree(EXAMPLES, tmp_path / "images")
    invoke_cli("label", images, "--out", tmp_path / "labels", check=True)
    (images / "road_sign.jpg").replace(images / "badge.jpg")
    summary = export_labels(tmp_path / "labels", "labelme", tmp_path / "out")
    assert (summary.image_count, summary.unreadable_count) == (1, 2)
    assert sorted("has changed" in str(error) for error in summary.first_errors) == [False, True]
    shutil.rmtree(images)
    with pytest.raises(WildtextError, match="none of the 3 labeled images could be read"):
        export_labels(tmp_path / "labels", "coco", tmp_path / "coco.json")
    assert not (tmp_path / "coco.json").exists()


def test_export_detects_changes_by_content(tmp_path):
    for name in ("member", "loose"):
        Image.new("L", (64, 64), 255).save(tmp_path / f"{name}.bmp")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "member.bmp", "member.bmp")
    labels = tmp_path / "labels"
    invoke_cli("label", tmp_path / "a.tar", tmp_path / "loose.bmp", "--out", labels, check=True)
    export_labels(labels, "jsonl", tmp_path / "rows.jsonl")

    Image.new("L", (64, 64), 0).save(tmp_path / "loose.bmp")
    with tarfile.open(tmp_path / "a.tar", "a") as archive:
        archive.add(EXAMPLES / "badge.jpg", "appended.jpg")
    (error,) = export_labels(labels, "labelme", tmp_path / "out").first_errors
    assert "loose.bmp: it has changed" in str(error)
    assert [path.name[:6] for path in tmp_path.glob("out/*.png")] == ["member"]
    with pytest.raises(WildtextError, match=r"loose\.bmp: it has changed"):
        list(read_dataset("jsonl", tmp_path / "rows.jsonl", "train"))


@pytest.mark.parametrize("format_name", ["text", "pdf"])
def test_export_of_text_requires_recognition(labels_directory, tmp_path, format_name):
    with pytest.raises(WildtextError, match="run `label --recognize`"):
        export_labels(labels_directory, format_name, tmp_path)


def test_read_dataset_refuses_an_image_that_was_resized(labels_directory, tmp_path):
    export_labels(labels_directory, "labelme", tmp_path)
    Image.new("RGB", (10, 10)).save(next(tmp_path.glob("*.jpg")))
    with pytest.raises(WildtextError, match="but it was annotated as"):
        list(read_dataset("labelme", tmp_path, "train"))


@pytest.mark.parametrize(
    ("script", "name"), [("汉字", "汉字"), ("../a", "%2E.%2Fa"), ("..", "%2E%2E")]
)
def test_make_directory_name_gives_one_path_component(script, name):
    assert make_directory_name(script) == name
