"""wildtext submit and wildtext job"""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from wildtext.cli.console import print_line, print_warning
from wildtext.distributed.job_specs import load_job_spec

if TYPE_CHECKING:
    from wildtext.distributed.jobs import JobClient

Dashboard = Annotated[str, Option(help="The cluster's dashboard, such as http://127.0.0.1:8265.")]
JobId = Annotated[str, Argument(metavar="ID", help="The ID that submit printed.")]
job = Typer(help="Inspect or stop submitted jobs.", no_args_is_help=True)


def submit(
    spec_name: Annotated[
        str, Argument(metavar="JOB", help="A YAML file, or a name in jobs/submit.")
    ],
    address: Dashboard,
    arguments: Annotated[
        list[str] | None, Argument(help="After --, more arguments for the job's command.")
    ] = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's ID and exit.")] = False,
) -> None:
    """Run a command as a job on a Ray cluster, stream its log, and exit with its status."""
    spec = load_job_spec(spec_name)
    with _connect_client(address) as client:
        job_id = client.submit_job(spec, arguments or ())
    if detach:
        print_line(job_id)
    else:
        print_warning(f"Submitted {job_id}")
        stream_logs(job_id, address)


@job.command("logs")
def stream_logs(job_id: JobId, address: Dashboard) -> None:
    """Stream a job's log from its start, and exit with the job's status."""
    with _connect_client(address) as client:
        try:
            details = client.stream_logs(job_id, lambda text: print_line(text, end=""))
        except KeyboardInterrupt:
            stop_command = f"wildtext job stop {job_id} --address {address}"
            print_warning(f"The job is still running. To stop it: {stop_command}")
            raise
    # A failed command has logged its error, but one that never ran has no log.
    cause = f": {details.message}" if details.driver_exit_code is None and details.message else ""
    print_warning(f"{job_id} {details.status.lower()}{cause}")
    raise Exit(client.get_exit_status(details))


@job.command("status")
def print_status(
    address: Dashboard, job_id: Annotated[str | None, Argument(metavar="[ID]")] = None
) -> None:
    """Print the ID, state and command of one job, or of all jobs."""
    with _connect_client(address) as client:
        for details in [client.get_job(job_id)] if job_id else client.list_jobs():
            print_line(f"{details.submission_id}  {details.status}  {details.entrypoint}")


@job.command("stop")
def stop_job(job_id: JobId, address: Dashboard) -> None:
    """Stop a job. Submitting a label or train job again resumes it."""
    with _connect_client(address) as client:
        print_line(f"{job_id} {client.stop_job(job_id).status.lower()}")


def _connect_client(address: str) -> AbstractContextManager[JobClient]:
    from wildtext.distributed.jobs import connect_job_client  # Ray is slow to import

    return connect_job_client(address)
