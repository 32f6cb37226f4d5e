"""Creating recognizers from their names."""

import pkgutil
from collections.abc import Mapping

from wildtext.errors import WildtextError
from wildtext.inference.recognition.base import Recognizer
from wildtext.inference.recognition.rapidocr import RapidOcrRecognizer
from wildtext.inference.recognition.tesseract import TesseractRecognizer
from wildtext.utils.cpus import count_usable_cpus


def load_recognizers(engines: Mapping[str, str], threads: int | None) -> dict[str, Recognizer]:
    """Return a recognizer for each script. Scripts that name the same engine share it.

    Args:
        engines: For each script, `rapidocr`, `tesseract:LANGUAGE`, or `module:factory`, which is
            called without arguments.
        threads: CPU threads of a bundled engine. The default is one per core.

    Raises:
        WildtextError: An engine is unknown or not installed.
    """
    threads = threads or count_usable_cpus()
    loaded = {name: _load_recognizer(name, threads) for name in dict.fromkeys(engines.values())}
    return {script: loaded[name] for script, name in engines.items()}


def describe_engines(engines: Mapping[str, str]) -> dict[str, str]:
    """Load the engines, and return each script's engine name with its version."""
    return {
        script: f"{engines[script]} {getattr(recognizer, 'version', '')}".strip()
        for script, recognizer in load_recognizers(engines, threads=1).items()
    }


def _load_recognizer(name: str, threads: int) -> Recognizer:
    match name.split(":"):
        case ["rapidocr"]:
            return RapidOcrRecognizer(threads)
        case ["tesseract", language] if language:
            return TesseractRecognizer(language, threads)
        case [_, _]:
            return _import_recognizer(name)
        case _:
            raise WildtextError(
                f"unknown recognizer {name!r}: expected rapidocr, tesseract:LANGUAGE, "
                f"MODULE:FACTORY or none"
            )


def _import_recognizer(name: str) -> Recognizer:
    try:
        recognizer = pkgutil.resolve_name(name)()
    except Exception as error:  # the user's code can raise anything
        raise WildtextError(f"cannot load the recognizer {name}: {error!r}") from error
    if not isinstance(recognizer, Recognizer):
        raise WildtextError(f"the recognizer {name} has no method `recognize`")
    return recognizer
