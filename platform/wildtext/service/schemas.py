"""Response bodies. Their field names are the column names of `label`'s rows."""

from pydantic import BaseModel, Field

from wildtext.structures.region import Region


class LabelResponse(BaseModel):
    page: int
    width: int
    height: int
    regions: list[Region]


class PreviewResponse(LabelResponse):
    page_count: int
    preview: str = Field(description="The decoded, upright page, as the data URL of a JPEG")


class CropPrediction(BaseModel):
    script: str
    script_score: float


class ClassifyResponse(BaseModel):
    crops: list[CropPrediction]


class ErrorResponse(BaseModel):
    error: str
