"""Loading recipes and job specs from YAML files, by path or by the name of a bundled file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from wildtext.errors import WildtextError, format_validation_error
from wildtext.utils.paths import read_text

# A wheel has jobs/ inside the package, and a checkout has it at the repository root.
_PACKAGE = Path(__file__).parents[1]
JOBS_DIRECTORY = (_PACKAGE if (_PACKAGE / "jobs").is_dir() else _PACKAGE.parents[1]) / "jobs"


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML silently keeps the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats `{key.value}`")
        return super().construct_mapping(node, deep)


def parse_yaml(text: str) -> Any:
    """Parse `text` safely. Raises `yaml.YAMLError` for bad syntax or a duplicate key."""
    return yaml.load(text, _UniqueKeyLoader)


def read_yaml_file(name: str, bundled_directory: Path, description: str) -> tuple[Path, Any]:
    """Return the path and the parsed content of a YAML file.

    Args:
        name: A file path, or else the stem of a file in `bundled_directory`.
        bundled_directory: The directory of the bundled files of this kind.
        description: What error messages call the file, such as "recipe".
    """
    bundled_paths = {path.stem: path for path in sorted(bundled_directory.glob("*.yaml"))}
    path = Path(name) if Path(name).is_file() else bundled_paths.get(name)
    if path is None:
        raise WildtextError(
            f"no {description} {name}: expected a YAML file or one of {', '.join(bundled_paths)}"
        )
    try:
        return path, parse_yaml(read_text(path))
    except yaml.YAMLError as error:
        raise WildtextError(f"{path} is not valid YAML: {error}") from error


def load_yaml_config[T](
    name: str, bundled_directory: Path, adapter: TypeAdapter[T], description: str
) -> T:
    """Read a file as `read_yaml_file` does, and validate its content with `adapter`."""
    path, content = read_yaml_file(name, bundled_directory, description)
    try:
        return adapter.validate_python(content)
    except ValidationError as error:
        raise WildtextError(f"{path}: {format_validation_error(error)}") from error
