"""Job specs: a wildtext command and its cluster resources."""

import shlex
import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, TypeAdapter, field_validator

from wildtext.config.recipes import load_recipe
from wildtext.config.yaml_files import JOBS_DIRECTORY, load_yaml_config
from wildtext.distributed.cluster import ADDRESS_VARIABLE, WAIT_VARIABLE
from wildtext.errors import WildtextError

_UPLOADED_RECIPE_NAME = "recipe.yaml"


class JobSpec(BaseModel):
    """The content of a job spec file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    command: Literal["prepare", "synth", "train", "evaluate", "label", "export", "report"]
    arguments: str = ""
    """Split with shell quoting rules, but never expanded."""
    cpus: NonNegativeFloat = 0
    """CPUs for the driver, which runs on the head node if `cpus` and `gpus` are both 0."""
    gpus: NonNegativeFloat = 0
    """GPUs for the driver."""
    wait: NonNegativeFloat = 900
    """Seconds to wait for the cluster to free or add the job's workers."""
    env: dict[str, str] = {}

    @field_validator("arguments")
    @classmethod
    def _validate_quoting(cls, arguments: str) -> str:
        shlex.split(arguments)
        return arguments

    def build_environment(self) -> dict[str, str]:
        """Return the job's environment variables."""
        return {ADDRESS_VARIABLE: "auto", WAIT_VARIABLE: str(self.wait)} | self.env

    def build_entrypoint(self, extra_arguments: Sequence[str], working_directory: Path) -> str:
        """Return the shell command that the cluster runs.

        Args:
            extra_arguments: Appended to the spec's own `arguments`.
            working_directory: The directory that is uploaded with the job. A local recipe file
                among the arguments of `train` is validated and copied into it.
        """
        arguments = [*shlex.split(self.arguments), *extra_arguments]
        _require_persistent_output(arguments)
        for index, argument in enumerate(arguments):
            is_yaml_file = argument.endswith((".yaml", ".yml")) and Path(argument).is_file()
            if self.command == "train" and is_yaml_file:
                load_recipe(argument)
                shutil.copyfile(argument, working_directory / _UPLOADED_RECIPE_NAME)
                arguments[index] = _UPLOADED_RECIPE_NAME
        return shlex.join(["wildtext", self.command, *arguments])


def load_job_spec(name: str) -> JobSpec:
    """Load a job spec from a YAML file, or by its name in jobs/submit."""
    return load_yaml_config(name, JOBS_DIRECTORY / "submit", TypeAdapter(JobSpec), "job spec")


def _require_persistent_output(arguments: Sequence[str]) -> None:
    """Reject a relative `--out`: Ray shares a job's working directory, and later deletes it."""
    paths = [value for option, value in pairwise(arguments) if option == "--out"]
    paths += [item.removeprefix("--out=") for item in arguments if item.startswith("--out=")]
    for path in paths:
        if not (path.startswith("/") or "://" in path):
            raise WildtextError(
                f"--out {path} would be lost with the job's working directory: "
                "pass a URL such as s3://, or an absolute path on a disk that the nodes share"
            )
