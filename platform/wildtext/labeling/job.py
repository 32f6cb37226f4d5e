"""The settings of a labeling job."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from wildtext.config.pipeline import PipelineConfig
from wildtext.errors import WildtextError
from wildtext.sources.source import SourceOptions
from wildtext.utils.remote import PUBLIC_BUCKETS_VARIABLE, REQUESTER_PAYS_VARIABLE


@dataclass(frozen=True)
class LabelJob:
    """The arguments of `label_images`, which documents them."""

    inputs: Sequence[str]
    output_directory: str
    config: PipelineConfig
    source_options: SourceOptions
    wait_timeout_s: float
    workers: int | None = None
    workers_per_gpu: int = 1
    address: str | None = None
    limit: int | None = None
    prune: bool = False
    public_buckets: Sequence[str] = ()
    requester_pays_buckets: Sequence[str] = ()

    def __post_init__(self) -> None:
        counts = {
            "workers": self.workers,
            "workers_per_gpu": self.workers_per_gpu,
            "limit": self.limit,
            "max_archive_depth": self.source_options.max_archive_depth,
        }
        for name, count in counts.items():
            if count is not None and count < 1:
                raise WildtextError(f"{name} must be at least 1, got {count}")
        if encoding := self.source_options.zip_encoding:
            try:
                b"a".decode(encoding, "ignore")
            except LookupError as error:
                raise WildtextError(
                    f"zip_encoding must name an encoding such as gbk or cp437, got {encoding!r}"
                ) from error

    def get_bucket_environment(self) -> dict[str, str]:
        """Return the variables that give every process of the job its bucket options."""
        buckets = {
            PUBLIC_BUCKETS_VARIABLE: self.public_buckets,
            REQUESTER_PAYS_VARIABLE: self.requester_pays_buckets,
        }
        values = {
            variable: ",".join(filter(None, [os.environ.get(variable), *names]))
            for variable, names in buckets.items()
        }
        return {variable: value for variable, value in values.items() if value}
