"""The options of a pipeline, shared by Python, the command line, batch jobs and HTTP."""

from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from wildtext.config.base import FrozenConfig
from wildtext.config.detector import Quality
from wildtext.structures.images import DEFAULT_DPI, MAX_MEGAPIXELS

DEFAULT_ENGINES = {"chinese": "rapidocr", "latin": "rapidocr", "tibetan": "tesseract:bod"}

_ModelLocation = Annotated[
    str | None, BeforeValidator(lambda path: None if path is None else str(path))
]


class PipelineConfig(FrozenConfig):
    """Describes a pipeline without loading it, so that it can be sent to a worker."""

    model_config = ConfigDict(allow_inf_nan=False)

    detector: _ModelLocation = None
    """A model directory, local or on S3. None selects the bundled detector."""
    classifier: _ModelLocation = None
    """Likewise for the script classifier."""
    quality: Quality = Quality.balanced
    gpu: bool = False
    """Run the networks on a CUDA GPU with torch instead of on ONNX Runtime."""
    threshold: float | None = Field(None, ge=0, le=1)
    """Minimum score of a region. None keeps the detector's value."""
    keep_non_text: bool = False
    """Also return the regions classified as `non_text`."""
    max_megapixels: float = Field(MAX_MEGAPIXELS, gt=0)
    """A larger image is refused from its header."""
    tile_megapixels: float | None = Field(None, ge=0)
    """A larger image also gets the tiled pass. None keeps the detector's value."""
    dpi: float = Field(DEFAULT_DPI, gt=0)
    """Resolution at which PDF pages are rendered."""
    recognize: bool = False
    """Read each region with its script's recognizer."""
    recognizers: dict[str, str] = Field(default_factory=dict)
    """Engines by script, which replace those in DEFAULT_ENGINES. `none` leaves a script unread."""

    @model_validator(mode="after")
    def _check_recognizers(self) -> Self:
        if self.recognizers and not self.recognize:
            raise ValueError(
                "a recognizer is given, but recognition is off: add --recognize or recognize=True"
            )
        return self

    def get_engines(self) -> dict[str, str]:
        """Return the engine name of each script that is to be read."""
        engines = DEFAULT_ENGINES | self.recognizers if self.recognize else {}
        return {script: name for script, name in engines.items() if name != "none"}
