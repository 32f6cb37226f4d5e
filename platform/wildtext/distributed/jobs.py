"""Jobs on a running cluster, through Ray's Jobs API."""

import asyncio
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

from wildtext.distributed.job_specs import JobSpec
from wildtext.errors import WildtextError

_POLL_INTERVAL_S = 0.5


class JobClient:
    """Submits, inspects and stops wildtext jobs. `connect_job_client` creates one."""

    def __init__(self, client: JobSubmissionClient) -> None:
        self._client = client

    def submit_job(self, spec: JobSpec, extra_arguments: Sequence[str]) -> str:
        """Submit `spec`, with `extra_arguments` appended to its own, and return the job's ID."""
        with tempfile.TemporaryDirectory(prefix="wildtext-") as directory:
            entrypoint = spec.build_entrypoint(extra_arguments, Path(directory))
            upload = {"working_dir": directory} if any(Path(directory).iterdir()) else {}
            return self._client.submit_job(
                submission_id=f"{spec.command}-{uuid.uuid4().hex[:12]}",
                entrypoint=entrypoint,
                runtime_env={"env_vars": spec.build_environment(), **upload},
                entrypoint_num_cpus=spec.cpus or None,
                entrypoint_num_gpus=spec.gpus or None,
            )

    def get_job(self, job_id: str) -> JobDetails:
        """Return the details of a job. Raises `WildtextError` for an unknown `job_id`."""
        try:
            return self._client.get_job_info(quote(job_id, safe=""))
        except RuntimeError as error:
            if "status code 404" in str(error):
                raise WildtextError(f"the cluster has no job {job_id}") from error
            raise

    def list_jobs(self) -> list[JobDetails]:
        """Return all submitted jobs, oldest first."""
        jobs = (job for job in self._client.list_jobs() if job.submission_id)
        return sorted(jobs, key=lambda job: job.start_time or 0)

    def stop_job(self, job_id: str) -> JobDetails:
        """Stop a job, and return its details once it has ended."""
        self.get_job(job_id)
        self._client.stop_job(job_id)
        return self._wait_for_job(job_id)

    def stream_logs(self, job_id: str, write: Callable[[str], None]) -> JobDetails:
        """Pass a job's whole log to `write` as it grows, and return the job's final details."""
        self.get_job(job_id)
        written_length = 0

        async def tail_logs() -> None:
            nonlocal written_length
            async for text in self._client.tail_job_logs(job_id):
                write(text)
                written_length += len(text)

        with suppress(aiohttp.ClientError, RuntimeError):  # proxies drop idle connections
            asyncio.run(tail_logs())
        job = self._wait_for_job(job_id)
        if job.driver_agent_http_address:  # unset if the job never started
            write(self._client.get_job_logs(job_id)[written_length:])
        return job

    def _wait_for_job(self, job_id: str) -> JobDetails:
        while not (job := self.get_job(job_id)).status.is_terminal():
            time.sleep(_POLL_INTERVAL_S)
        return job

    @staticmethod
    def get_exit_status(job: JobDetails) -> int:
        """Return an ended job's exit status as a shell would, or 1 if it was stopped or not run."""
        if job.status == JobStatus.SUCCEEDED:
            return 0
        exit_code = job.driver_exit_code or 1
        return exit_code if exit_code > 0 else 128 - exit_code


@contextmanager
def connect_job_client(address: str) -> Iterator[JobClient]:
    """Yield a client, and translate connection failures in the block to `WildtextError`.

    Args:
        address: The URL of the cluster's dashboard. Ray reads the cluster's token from
            RAY_AUTH_TOKEN or ~/.ray/auth_token.
    """
    if not address.startswith(("http://", "https://")):
        raise WildtextError(
            f"--address {address} is not a dashboard URL, such as http://127.0.0.1:8265"
        )
    os.environ["RAY_API_SERVER_ADDRESS"] = address  # otherwise RAY_ADDRESS overrides `address`
    logging.getLogger("ray").setLevel(logging.ERROR)
    try:
        yield JobClient(JobSubmissionClient(address))
    except AuthenticationError as error:
        raise WildtextError(
            f"{address} needs the cluster's token: put it in RAY_AUTH_TOKEN or ~/.ray/auth_token"
        ) from error
    except (OSError, RuntimeError) as error:
        raise WildtextError(f"the Jobs API at {address} failed: {error}") from error
