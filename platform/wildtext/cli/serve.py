"""wildtext serve"""

import signal
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from wildtext.cli import options
from wildtext.cli.console import print_line, suppress_native_stderr
from wildtext.config.detector import Quality
from wildtext.distributed.local_server import run_local_server
from wildtext.service.config import TOKEN_VARIABLE, ServiceConfig
from wildtext.structures.images import DEFAULT_DPI, MAX_MEGAPIXELS

_DEFAULTS = ServiceConfig()


def serve(
    host: Annotated[
        str, Option(help=f"Any address but loopback needs a bearer token in {TOKEN_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    allow_anonymous: Annotated[
        bool, Option("--allow-anonymous", help="Serve any address without a token.")
    ] = False,
    detector: options.Detector = None,
    classifier: options.Classifier = None,
    quality: options.Quality = Quality.balanced,
    workers: Annotated[
        int | None,
        Option(min=1, help="Maximum detector replicas.", show_default="one per core or GPU"),
    ] = None,
    gpu: options.Gpu = False,
    threshold: options.Threshold = None,
    keep_non_text: options.KeepNonText = False,
    tile_megapixels: options.TileMegapixels = None,
    dpi: options.Dpi = DEFAULT_DPI,
    max_megapixels: options.MaxMegapixels = MAX_MEGAPIXELS,
    recognize: options.Recognize = False,
    recognizers: options.Recognizers = None,
    max_request_mib: Annotated[
        float, Option(help="Maximum size of a request body.")
    ] = _DEFAULTS.max_request_mib,
    max_crops: Annotated[
        int, Option(help="Maximum crops in one classify request.")
    ] = _DEFAULTS.max_crops,
    max_requests: Annotated[
        int, Option(help="Maximum in-flight requests per ingress replica.")
    ] = _DEFAULTS.max_requests,
    timeout: Annotated[
        float, Option(help="Seconds allowed for an upload, and again for its inference.")
    ] = _DEFAULTS.timeout,
) -> None:
    """Label images over HTTP, and serve an upload page."""
    service_config = ServiceConfig.from_arguments(locals())
    pipeline_config = options.build_pipeline_config(locals())
    with (
        suppress(KeyboardInterrupt),
        suppress_native_stderr(),
        run_local_server(pipeline_config, service_config, host, port, workers) as url,
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # replaces Ray's handler
        print_line(f"Serving on {url}")
        while True:
            time.sleep(1)
