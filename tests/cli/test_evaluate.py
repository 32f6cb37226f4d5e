import json
import shutil

import pytest
from PIL import ExifTags, Image

from helpers import invoke_cli, render_page


def run_evaluate(*arguments):
    return json.loads(invoke_cli("evaluate", *arguments, "--json", check=True).stdout)


def get_metrics(result, protocol="IoU 0.5"):
    (row,) = (r for r in result["scores"] if (r["protocol"], r["set"]) == (protocol, "whole"))
    return row["precision"], row["recall"], row["f"]


@pytest.mark.parametrize(
    ("ground_truth", "detections", "protocol", "published"),
    [
        ("total_text_gt", "total_text_polygon_frcnn3", "IoU 0.5", (0.8038, 0.7014, 0.7492)),
        (
            "total_text_gt_mat",
            "total_text_polygon_frcnn3",
            "DetEval 0.7/0.6",
            (0.7852, 0.6858, 0.7321),
        ),
        ("icdar2015_gt", "icdar2015_pixellink", "IoU 0.5", (0.8289, 0.8166, 0.8227)),
    ],
)
def test_evaluate_reproduces_published_scores(
    real_data, ground_truth, detections, protocol, published
):
    paths = [real_data / "oracles" / f"{name}.zip" for name in (ground_truth, detections)]
    result = run_evaluate("files", paths[0], "--detections", paths[1])
    assert get_metrics(result, protocol) == pytest.approx(published, abs=0.001)


def test_evaluate_bundled_pipeline_keeps_its_total_text_score(real_data):
    assert get_metrics(run_evaluate("total-text", real_data / "total_text"))[2] >= 0.85


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """One image in ICDAR2015's layout, whose ground truth disregards its EXIF orientation."""
    root = tmp_path_factory.mktemp("icdar2015")
    images, ground_truth = root / "ch4_test_images", root / "Challenge4_Test_Task1_GT"
    images.mkdir()
    ground_truth.mkdir()
    image, boxes = render_page((900, 400), 50, row_count=3, column_count=3)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    image.save(images / "img_1.jpg", exif=exif)
    lines = (",".join(f"{value:.0f}" for value in box.flat) + ",word\n" for box in boxes)
    (ground_truth / "gt_img_1.txt").write_text("".join(lines))
    return root


@pytest.fixture(scope="module")
def archive_labels(dataset):
    archive = shutil.make_archive(dataset / "images", "tar", dataset, "ch4_test_images")
    invoke_cli("label", archive, "--out", dataset / "labels", check=True)
    return dataset / "labels"


def test_evaluate_reports_detection_lines_pipeline_and_classifier(dataset):
    result = run_evaluate("icdar2015", dataset)
    assert get_metrics(result) == (1, 1, 1)
    lines = {"lines": 9, "recall": 1}
    assert result["whole_lines"] == lines | {"scripts": {"latin": lines}}
    assert result["pipeline"]["scripts"]["latin"]["f"] == result["pipeline"]["f"] == 1
    assert result["classifier"]["confusion"] == {"latin": {"latin": 9}}


def test_evaluate_maps_labels_of_archive_members_to_the_stored_frame(dataset, archive_labels):
    assert get_metrics(run_evaluate("icdar2015", dataset, "--detections", archive_labels))[2] > 0.8


def test_evaluate_keeps_labels_upright_for_upright_ground_truth(dataset, archive_labels, tmp_path):
    invoke_cli("export", archive_labels, "--format", "icdar", "--out", tmp_path, check=True)
    next(tmp_path.glob("gt_*.txt")).rename(tmp_path / "gt_img_1.txt")
    next(tmp_path.glob("*.png")).unlink()
    shutil.copy(dataset / "ch4_test_images/img_1.jpg", tmp_path)
    assert get_metrics(run_evaluate("icdar", tmp_path, "--detections", archive_labels))[2] == 1


def test_evaluate_reads_detections_and_ground_truth_from_s3(dataset, archive_labels, bucket):
    for path in archive_labels.iterdir():
        (bucket / "labels" / path.name).write_bytes(path.read_bytes())
    shutil.make_archive(dataset / "gt", "zip", dataset / "Challenge4_Test_Task1_GT")
    (bucket / "gt.zip").write_bytes((dataset / "gt.zip").read_bytes())
    result = run_evaluate("files", bucket / "gt.zip", "--detections", bucket / "labels")
    assert get_metrics(result)[2] > 0.8


def test_evaluate_prints_a_row_for_every_protocol(dataset, archive_labels):
    run = invoke_cli("evaluate", "icdar2015", dataset, "--detections", archive_labels, check=True)
    rows = [line.split()[:4] for line in run.stdout.splitlines()[2:5]]
    protocols = ["IoU", "0.5"], ["DetEval", "0.7/0.6"], ["DetEval", "0.8/0.4"]
    assert rows == [[*protocol, "whole", "9"] for protocol in protocols]
    assert "Whole lines" in run.stdout


def test_evaluate_refuses_detections_of_other_images(dataset, tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/res_other.txt").write_text("1,1,9,1,9,9,1,9")
    results = shutil.make_archive(tmp_path / "results", "zip", tmp_path, "results")
    run = invoke_cli("evaluate", "icdar2015", dataset, "--detections", results)
    assert run.returncode == 1
    assert "no detections are named after an image" in run.stderr


def test_evaluate_crops_uses_the_directory_names_as_classes(tmp_path):
    image, boxes = render_page((900, 400), 50, row_count=2, column_count=3)
    for index, box in enumerate(boxes):
        directory = tmp_path / ("latin" if index < 4 else "བོད་ཡིག [x]")
        directory.mkdir(exist_ok=True)
        image.crop(box[::2].ravel().tolist()).save(directory / f"{index}.png")
    classifier = run_evaluate("crops", tmp_path)["classifier"]
    assert classifier["confusion"]["བོད་ཡིག [x]"] == {"latin": 2, "བོད་ཡིག [x]": 0}
    assert classifier["classes"]["latin"] == pytest.approx(
        {"words": 4, "precision": 4 / 6, "recall": 1, "f": 0.8}
    )
    tables = invoke_cli("evaluate", "crops", tmp_path, check=True).stdout
    assert "macro F1 0.4000" in tables
    assert "as བོད་ཡིག [x]" in tables
