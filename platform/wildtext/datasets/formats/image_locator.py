"""Finding the image that an annotation file refers to, after the files have been moved."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from wildtext.errors import WildtextError


class ImageLocator:
    """Resolves image references that were written on another machine or by a server.

    A reference is looked up whole in each search directory, and then without its leading
    directories, one at a time. A leading directory that exists is never dropped, and two references
    never resolve to one file, so an image is not confused with another of the same name.
    """

    def __init__(self, annotation_file: Path, directories: Sequence[Path]) -> None:
        self._annotation_file, self._directories = annotation_file, directories
        self._references: dict[Path, str] = {}

    def find_image(self, reference: str, *alternatives: str) -> Path | None:
        """Return the file that a POSIX or Windows path names, or None.

        Args:
            reference: The path in the annotation file.
            alternatives: Other paths that the same image may have, to be tried afterwards.
        """
        path = next(filter(None, map(self._search_path, (reference, *alternatives))), None)
        if path and self._references.setdefault(path, reference) != reference:
            raise WildtextError(
                f"{self._annotation_file}: both {self._references[path]} and {reference} resolve "
                f"to {path}: store each image under the path that the file gives it"
            )
        return path

    def require_image(self, reference: str, *alternatives: str) -> Path:
        """As `find_image`, but raise WildtextError if there is no such file."""
        if path := self.find_image(reference, *alternatives):
            return path
        raise WildtextError(
            f"{self._annotation_file}: found no image {reference} in {self._directories[0]}"
        )

    def _search_path(self, reference: str) -> Path | None:
        path = PureWindowsPath(reference)
        if reference.startswith("/") and Path(reference).is_file():
            return Path(reference)
        parts = path.parts[1:] if path.anchor else path.parts
        for start, first_part in enumerate(parts):
            for directory in self._directories:
                if (candidate := directory.joinpath(*parts[start:])).is_file():
                    return candidate
            if first_part != ".." and (self._directories[0] / first_part).is_dir():
                break
        return None
