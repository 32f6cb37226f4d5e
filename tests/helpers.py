import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image, ImageDraw, ImageOps

from wildtext.config.pipeline import DEFAULT_ENGINES
from wildtext.errors import WildtextError
from wildtext.evaluation.detection import ImageEvaluation, evaluate_detections, to_annotations
from wildtext.geometry.polygons import make_rectangle
from wildtext.inference.recognition.loader import load_recognizers
from wildtext.structures.annotations import Annotation, Sample

EXAMPLES = Path(__file__).parents[1] / "examples"
COMMAND = [sys.executable, "-m", "wildtext"]
LOOPBACK_ADDRESSES = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
MARKUP = "</script><img src=x onerror=alert(1)>"
WORDS = "market river stone under yellow bridge garden coffee street window".split()


def run_cli(*arguments, **options):
    """Run the command line in a subprocess. `options` go to `subprocess.run`."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def invoke_cli(*arguments, check=False):
    """Run the command line in this process. A command that starts Ray needs `run_cli`."""
    from wildtext.cli.main import main

    arguments = list(map(str, arguments))
    with (
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as exit_info,
    ):
        main(arguments)
    status = exit_info.value.code or 0
    assert not (check and status), stderr.getvalue()
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def encode_image(image, format_name, **options):
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def render_page(size, font_size, row_count, column_count, seed=0):
    """Return an image of black words on white, and the box of each word."""
    image = Image.new("RGB", size, "white")
    draw, rng, boxes = ImageDraw.Draw(image), np.random.default_rng(seed), []
    for row in range(row_count):
        x, y = 2 * font_size, (2 + 1.5 * row) * font_size
        for word in rng.choice(WORDS, column_count):
            draw.text((x, y), word, "black", font_size=font_size)
            edges = np.array(draw.textbbox((x, y), word, font_size=font_size))
            boxes.append(make_rectangle(*edges + 0.08 * font_size * np.array([-1, -1, 1, 1])))
            x += draw.textlength(word + "  ", font_size=font_size)
    return image, boxes


def evaluate_result(boxes, result):
    """Return the match counts of a result's regions against ground-truth polygons."""
    ground_truth = [Annotation(np.array(polygon)) for polygon in boxes]
    return evaluate_detections([ImageEvaluation(ground_truth, to_annotations(result.regions))])


def make_sample(index):
    """Return nine annotated words, of class `sharp` for an even index and `blurred` for an odd."""
    image, boxes = render_page((700, 400), 44, row_count=3, column_count=3, seed=index)
    script = "blurred" if index % 2 else "sharp"
    if script == "blurred":
        image = ImageOps.fit(image.reduce(10), image.size)
    annotations = [Annotation(box, script) for box in boxes]
    return Sample(f"page-{index}", encode_image(image, "JPEG"), annotations)


def write_crops(directory, classes, count):
    """Write a subdirectory of noisy crops for each class, with stripes in its own direction."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:32, :96]
    for class_index, name in enumerate(classes):
        (directory / name).mkdir(parents=True)
        for index in range(count):
            stripes = ([x, y, x + y][class_index % 3] + rng.integers(8)) // 4 % 2
            pixels = 60 + 120 * stripes + rng.integers(0, 30, x.shape)
            Image.fromarray(pixels.astype(np.uint8)).save(directory / name / f"{index}.png")
    return directory


def write_recipe(directory, **keys):
    (directory / "recipe.yaml").write_text(json.dumps({"pretrained": False} | keys))
    return directory / "recipe.yaml"


def find_free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def wait_until(condition, timeout_s=120):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {timeout_s} s")
        time.sleep(0.1)
    return value


def wait_for_port(port):
    def is_listening():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    wait_until(is_listening)


def find_live_processes(processes, timeout_s=5):
    """Return the processes that have not ended within `timeout_s`."""

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    with suppress(TimeoutError):
        wait_until(lambda: not any(map(is_alive, processes)), timeout_s)
    return list(filter(is_alive, processes))


def trace_network_addresses(command, home):
    """Run `command` in a network namespace with only loopback. Return the addresses it used."""
    isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
    if not all(map(shutil.which, ["strace", "unshare"])) or subprocess.call([*isolate, "true"]):
        pytest.skip("needs strace, iproute2 and network namespaces")
    system_calls = "connect,sendto,sendmsg,sendmmsg,bind"
    strace = ["strace", "-f", "--seccomp-bpf", "-o", home / "trace", "-e", system_calls]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    subprocess.run([*isolate, *strace, *command], check=True, env=environment)
    trace = (home / "trace").read_text(errors="replace")
    return set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))


def validate_autoscaler_config(config):
    """Check a `ray up` file with Ray's own validator, which has no public entry point."""
    from ray.autoscaler._private.util import validate_config

    validate_config(config)


def find_font(character):
    """Return the path of an installed font that has `character`, preferring Noto's serif faces."""
    charset = f":charset={ord(character):x}"
    if not shutil.which("fc-match") or not subprocess.check_output(["fc-list", charset]):
        pytest.skip(f"needs fontconfig and a font with {character}")
    return subprocess.check_output(["fc-match", "-f", "%{file}", f"Noto Serif{charset}"], text=True)


def require_recognizers():
    """Skip the test unless the default recognition engines are installed."""
    try:
        load_recognizers(DEFAULT_ENGINES, threads=1)
    except WildtextError as error:
        pytest.skip(str(error))
