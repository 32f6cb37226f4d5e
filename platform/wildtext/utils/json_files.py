"""The versioned JSON files that describe directories of labels, shards and weights."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from wildtext.errors import WildtextError, format_validation_error
from wildtext.utils.atomic import write_atomic
from wildtext.utils.paths import read_text


def read_json[Model: BaseModel](
    path: Path, schema: type[Model] | TypeAdapter[Model], directory_kind: str
) -> Model:
    """Read and validate a JSON file.

    Args:
        path: The file.
        schema: The pydantic model, or an adapter for a union of models.
        directory_kind: What the parent directory should be, for errors. Example: "a detector".

    Raises:
        WildtextError: The file is missing, invalid or of an unknown `format_version`.
    """
    prefix = f"{path.parent} is not {directory_kind}"
    adapter = schema if isinstance(schema, TypeAdapter) else TypeAdapter(schema)
    try:
        return adapter.validate_json(read_text(path))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise WildtextError(f"{prefix}: there is no {path}") from error
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["loc"][-1:] == ("format_version",):
            raise WildtextError(
                f"{path} has format version {first_error['input']}, which this release does not "
                f"support: upgrade wildtext"
            ) from error
        raise WildtextError(f"{prefix}: {path.name}: {format_validation_error(error)}") from error


def write_json(path: Path, model: BaseModel) -> None:
    """Write `model` atomically, as indented JSON."""
    write_atomic(path, model.model_dump_json(indent=2).encode() + b"\n")
