"""The Ray Serve application: the ingress and model deployments, and their resources.

A Serve config imports it as `wildtext.distributed.serve:build`.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from ray import serve
from ray.serve.handle import DeploymentHandle

from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed.deployments import (
    ClassifierReplica,
    DetectorReplica,
    ListeningIngressReplica,
    ProxiedIngressReplica,
    RecognizerReplica,
)
from wildtext.errors import WildtextError, format_validation_error
from wildtext.service.admission import UPLOADS_PER_INFERENCE_SLOT
from wildtext.service.config import ServiceConfig
from wildtext.utils.cpus import count_usable_cpus

_APPLICATION_NAME = "wildtext"
_DETECTORS_PER_CLASSIFIER = 6
_DETECTORS_PER_INGRESS = 6
_GPU_BATCH_SIZE = 16


def build(args: dict[str, Any]) -> serve.Application:
    """The application builder for Serve configs.

    Args:
        args: Fields of `PipelineConfig` and of `ServiceConfig`, in one mapping.
    """
    pipeline_keys = args.keys() & PipelineConfig.model_fields.keys()
    try:
        pipeline_config = PipelineConfig(**{key: args[key] for key in pipeline_keys})
        service_config = ServiceConfig(**{key: args[key] for key in args.keys() - pipeline_keys})
    except ValidationError as error:
        raise WildtextError(f"the Serve config's args: {format_validation_error(error)}") from error

    max_detectors, max_requests = count_usable_cpus(), service_config.max_requests
    ingress = serve.deployment(
        ProxiedIngressReplica,
        name="ingress",
        ray_actor_options={"num_cpus": 0},
        # More than the API's uploads and inferences together, so that /healthz always gets through.
        max_ongoing_requests=(UPLOADS_PER_INFERENCE_SLOT + 2) * max_requests,
        max_queued_requests=max_requests,
        backpressure_config={"retry_after_s": 1},
        autoscaling_config=_make_autoscaling_config(
            1 + max_detectors // _DETECTORS_PER_INGRESS, max_requests / 4
        ),
    )
    return ingress.bind(service_config, _bind_models(pipeline_config, max_detectors))


@contextmanager
def run_application(
    pipeline_config: PipelineConfig,
    service_config: ServiceConfig,
    max_detectors: int,
    address: tuple[str, int],
) -> Iterator[None]:
    """Serve on the connected single-node Ray without a proxy, and drain requests on exit.

    Args:
        pipeline_config: The models and their inference options.
        service_config: The access rule and the request limits.
        max_detectors: The maximum number of detector replicas.
        address: The host and port on which the ingress replicas listen.
    """
    ingress = serve.deployment(
        ListeningIngressReplica,
        name="ingress",
        ray_actor_options={"num_cpus": 0},
        num_replicas=1 + max_detectors // _DETECTORS_PER_INGRESS,
    )
    models = _bind_models(pipeline_config, max_detectors)
    logging_config = {"log_level": "WARNING", "enable_access_log": False}
    logging.getLogger("ray.serve").disabled = True  # start-up messages, in this process only
    serve.start(proxy_location="Disabled", logging_config=logging_config)
    try:
        handle = serve.run(
            ingress.bind(service_config, models, address),
            name=_APPLICATION_NAME,
            route_prefix=None,
            logging_config=logging_config,
        )
        try:
            yield
        finally:
            asyncio.run(_drain_ingress(handle))
    finally:
        serve.delete(_APPLICATION_NAME)


async def _drain_ingress(handle: DeploymentHandle) -> None:
    """Serve cannot drain requests that it did not route, and stops all deployments at once."""
    await handle.broadcast("drain_requests").results_async(return_exceptions=True)


def _bind_models(
    pipeline_config: PipelineConfig, max_detectors: int
) -> dict[str, serve.Application]:
    """Return the model deployments by name. Only a detector replica reserves a CPU."""
    gpu = pipeline_config.gpu
    batch_size = _GPU_BATCH_SIZE if gpu else 1
    max_classifiers = 1 + max_detectors // _DETECTORS_PER_CLASSIFIER
    detector = serve.deployment(
        DetectorReplica,
        name="detector",
        ray_actor_options={"num_cpus": 1, "num_gpus": 0.75 * gpu},
        user_config={"max_batch_size": batch_size, "batch_wait_timeout_s": 0.005 * gpu},
        max_ongoing_requests=4 * batch_size,
        autoscaling_config=_make_autoscaling_config(max_detectors, 1.5 * batch_size),
    )
    classifier = serve.deployment(
        ClassifierReplica,
        name="classifier",
        ray_actor_options={"num_cpus": 0, "num_gpus": 0.25 * gpu},
        user_config={"max_batch_size": 16, "batch_wait_timeout_s": 0},
        max_ongoing_requests=32,
        autoscaling_config=_make_autoscaling_config(max_classifiers, 4),
    )
    bound_classifier = classifier.bind(pipeline_config)
    models = {
        "detector": detector.bind(pipeline_config, bound_classifier),
        "classifier": bound_classifier,
    }
    if pipeline_config.recognize:
        recognizer = serve.deployment(
            RecognizerReplica,
            name="recognizer",
            ray_actor_options={"num_cpus": 0},
            max_ongoing_requests=4,
            autoscaling_config=_make_autoscaling_config(max_detectors, 1.5),
        )
        models["recognizer"] = recognizer.bind(pipeline_config)
    return models


def _make_autoscaling_config(max_replicas: int, target_requests: float) -> dict[str, float]:
    """Scale from one replica to `max_replicas` within seconds, at `target_requests` in each."""
    return {
        "max_replicas": max_replicas,
        "target_ongoing_requests": target_requests,
        "metrics_interval_s": 1,
        "look_back_period_s": 5,
        "upscale_delay_s": 1,
        "downscale_delay_s": 20,
    }
