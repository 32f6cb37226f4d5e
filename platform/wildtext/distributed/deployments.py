"""The classes that run in Ray Serve replicas.

An upload goes to the detector, which decodes, detects and crops. Only the crops go on to the
classifier. If recognition is on, the upload and its regions then go to the recognizer. Each replica
loads only the model that it runs.
"""

import asyncio
import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import cv2
import grpc
import numpy as np
import ray
from fastapi import FastAPI
from ray import serve
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle
from ray.serve.schema import ServeStatus

from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed._compat import bind_grpc_to_loopback
from wildtext.errors import ImageError, WildtextError
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.classification.predictor import ScriptPrediction
from wildtext.pipeline.error_isolation import run_with_error_isolation
from wildtext.pipeline.stages import (
    ClassificationStage,
    Crops,
    DetectedImage,
    DetectionStage,
    ImageDecoder,
    RecognitionStage,
)
from wildtext.service.api import Health, build_api
from wildtext.service.config import ServiceConfig, get_token
from wildtext.service.errors import UnavailableError
from wildtext.service.listener import HttpListener
from wildtext.service.preview import add_preview
from wildtext.service.schemas import LabelResponse
from wildtext.structures.region import Region

_INFERENCE_NICENESS = 5  # so that an ingress on the same cores rejects excess requests promptly

type ModelHandles = dict[str, DeploymentHandle]
"""The model deployments by name."""


class _ThreadedReplica:
    """Runs a pipeline stage on a thread pool.

    Request methods return a `WildtextError` as a value: Serve logs a raised one as its own fault.
    """

    def __init__(self) -> None:
        bind_grpc_to_loopback()
        cv2.setNumThreads(1)
        cpu_count = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        self._executor = ThreadPoolExecutor(
            max(int(cpu_count), 1), initializer=partial(os.nice, _INFERENCE_NICENESS)
        )

    async def _run_in_thread[T](self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._executor.submit(function, *arguments))


class _BatchedReplica(_ThreadedReplica):
    """Runs its stage in batches that `user_config` configures."""

    _run_batch: Any

    def reconfigure(self, user_config: dict[str, Any]) -> None:
        self._run_batch.set_max_batch_size(user_config["max_batch_size"])
        self._run_batch.set_batch_wait_timeout_s(user_config["batch_wait_timeout_s"])


class DetectorReplica(_BatchedReplica):
    """Decodes an upload, detects its regions and sends their crops to the classifier."""

    def __init__(self, config: PipelineConfig, classifier: DeploymentHandle) -> None:
        super().__init__()
        self._decoder = ImageDecoder.from_config(config)
        self._stage = DetectionStage.from_config(config, threads=1)
        self._classifier = classifier

    async def __call__(
        self, content: bytes, page: int | None, preview: bool
    ) -> LabelResponse | WildtextError:
        try:
            # Decoding precedes batching, so that a damaged upload fails alone.
            image = await self._run_in_thread(self._decoder, content, page)
            detected = await self._run_batch(image)
            if isinstance(detected, ImageError):
                return detected
            if not preview:
                image = image.without_pixels()  # frees them during classification
            regions = await _call_deployment(self._classifier, detected) if detected.crops else []
            response = LabelResponse(
                page=page or 1, width=image.width, height=image.height, regions=regions
            )
            if preview:
                return await self._run_in_thread(add_preview, response, content, image)
            return response
        except WildtextError as error:
            return error

    @serve.batch
    async def _run_batch(self, images: list[LazyImage]) -> list[DetectedImage | ImageError]:
        return await self._run_in_thread(run_with_error_isolation, self._stage, images)


class ClassifierReplica(_BatchedReplica):
    """Classifies the crops of detected regions, or uploaded crops."""

    def __init__(self, config: PipelineConfig) -> None:
        super().__init__()
        self._stage = ClassificationStage.from_config(config, threads=1)

    async def __call__(self, detected: DetectedImage) -> list[Region]:
        return self._stage.build_regions(detected, await self._run_batch(detected.crops))

    async def classify_uploads(self, contents: list[bytes]) -> list[ScriptPrediction] | ImageError:
        crops = []
        for index, content in enumerate(contents, start=1):
            try:
                crops.append(await self._run_in_thread(self._stage.crop_whole_image, content))
            except ImageError as error:
                return type(error)(f"crop {index}: {error}", retry=error.retry)
        return self._stage.classifier.predict_scripts(await self._run_batch(crops))

    @serve.batch
    async def _run_batch(self, crops: list[Crops]) -> list[np.ndarray]:
        return await self._run_in_thread(self._stage.compute_logits, crops)


class RecognizerReplica(_ThreadedReplica):
    """Reads the regions of an upload, which it decodes again at full resolution."""

    def __init__(self, config: PipelineConfig) -> None:
        super().__init__()
        self._decoder = replace(ImageDecoder.from_config(config), min_pixels=math.inf)
        self._stage = RecognitionStage.from_config(config, threads=1)

    async def __call__(
        self, content: bytes, page: int | None, regions: list[Region]
    ) -> list[Region] | ImageError:
        def recognize_upload(contents: Sequence[bytes]) -> list[list[Region]]:
            return [self._stage(self._decoder(item, page), regions) for item in contents]

        (result,) = await self._run_in_thread(run_with_error_isolation, recognize_upload, [content])
        return result


@serve.ingress()
class ProxiedIngressReplica:
    """Serves the HTTP API behind Serve's proxy, as on a cluster."""

    def __init__(self, config: ServiceConfig, models: ModelHandles) -> None:
        bind_grpc_to_loopback()
        self._config, self._backend = config, _DeploymentBackend(**models)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(self._backend, self._config, get_token())


class ListeningIngressReplica:
    """Serves the HTTP API on a port of its own, as on one machine.

    The proxy forwards each request, body included, before the API can reject it. Where the two
    share cores with the detectors, that saturates them under overload, and new connections then
    wait in the kernel's accept queue, ahead of any limit.
    """

    async def __init__(  # type: ignore[misc]  # Serve awaits it on the replica's event loop
        self,
        config: ServiceConfig,
        models: ModelHandles,
        address: tuple[str, int],
    ) -> None:
        bind_grpc_to_loopback()
        app = build_api(_DeploymentBackend(**models), config, get_token())
        self._listener = HttpListener(app, *address)

    async def check_health(self) -> None:
        self._listener.check_health()

    async def drain_requests(self) -> None:
        await self._listener.drain_requests()


class _DeploymentBackend:
    """The `InferenceBackend` that calls the model deployments."""

    def __init__(
        self,
        detector: DeploymentHandle,
        classifier: DeploymentHandle,
        recognizer: DeploymentHandle | None = None,
    ) -> None:
        self._detector, self._classifier, self._recognizer = detector, classifier, recognizer
        self._application_name = serve.get_replica_context().app_name

    async def label_image(self, content: bytes, page: int | None, preview: bool) -> LabelResponse:
        response = await _call_deployment(self._detector, content, page, preview)
        if self._recognizer is not None and response.regions:
            response.regions = await _call_deployment(
                self._recognizer, content, page, response.regions
            )
        return response

    async def classify_crops(self, contents: list[bytes]) -> list[ScriptPrediction]:
        return await _call_deployment(self._classifier.classify_uploads, contents)

    async def get_health(self) -> Health:
        status = await asyncio.to_thread(_get_serve_status, int(time.monotonic()))
        deployments: dict[str, Any] = status.applications[self._application_name].deployments
        replica_counts = {
            name: deployment.replica_states.get("RUNNING", 0)
            for name, deployment in deployments.items()
        }
        failed_deployments = [
            name
            for name, deployment in deployments.items()
            if deployment.status in ("UNHEALTHY", "DEPLOY_FAILED") and not replica_counts[name]
        ]
        return Health(replica_counts, failed_deployments)


@lru_cache(maxsize=1)
def _get_serve_status(current_second: int) -> ServeStatus:
    """Cached for a second, since unauthenticated health checks must not load the controller."""
    return serve.status()


async def _call_deployment(handle: DeploymentHandle, *arguments: Any) -> Any:
    """Return the result of a call, or raise the `WildtextError` that the replica returned."""
    response = handle.remote(*arguments)
    try:
        result = await response
    except asyncio.CancelledError:
        response.cancel()  # frees its slot in the replica
        raise
    except (
        DeploymentUnavailableError,
        grpc.RpcError,
        ray.exceptions.RayActorError,
        ray.exceptions.ObjectLostError,
        ray.exceptions.OutOfMemoryError,
    ) as error:
        # No retry here, since this upload may be what killed the replica.
        message = f"a {handle.deployment_name} replica stopped during the request"
        raise UnavailableError(message) from error
    if isinstance(result, WildtextError):
        raise result
    return result
