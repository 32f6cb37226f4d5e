"""One training task per model kind."""

from wildtext.config.recipes import Recipe
from wildtext.training.tasks.base import TrainingTask
from wildtext.training.tasks.baseline import BaselineTask
from wildtext.training.tasks.classifier import ClassifierTask
from wildtext.training.tasks.detector import DetectorTask
from wildtext.training.tasks.rescorer import RescorerTask

TASK_TYPES: dict[str, type[TrainingTask]] = {
    "detector": DetectorTask,
    "polygon-frcnn": BaselineTask,
    "classifier": ClassifierTask,
    "checker": RescorerTask,
}
"""By model kind, or by the recipe key that adds the rescorer to a detector."""


def get_task_type(recipe: Recipe) -> type[TrainingTask]:
    return TASK_TYPES["checker" if recipe.to_dict().get("checker") else recipe.model]
