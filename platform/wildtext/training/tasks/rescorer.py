"""Adding a rescorer to a trained detector, whose other weights stay as they are."""

from torch import nn

from wildtext.config.models import DetectorConfig, load_model_config, resolve_model_directory
from wildtext.errors import WildtextError
from wildtext.modeling.detector import PolygonFRCNN
from wildtext.modeling.rescorer import Rescorer
from wildtext.modeling.serialization.weights import load_network
from wildtext.training.objectives.rescorer import RescorerObjective
from wildtext.training.tasks.base import RunInputs
from wildtext.training.tasks.detector import DetectorTask


class RescorerTask(DetectorTask):
    @classmethod
    def check_inputs(cls, inputs: RunInputs) -> None:
        if not inputs.start_directory:
            raise WildtextError("checker=true adds a rescorer to a trained detector: pass --from")
        if inputs.recipe.options.teacher:
            raise WildtextError("checker=true trains on annotations only: remove teacher")

    @classmethod
    def preserves_start(cls, inputs: RunInputs) -> bool:
        return False

    @classmethod
    def build_model_config(cls, inputs: RunInputs) -> DetectorConfig:
        assert isinstance(inputs.start_config, DetectorConfig)
        is_pruned = inputs.start_config.architecture.pruned
        return super().build_model_config(inputs).with_networks(pruned=is_pruned)

    def initialize_network(self) -> nn.Module:
        assert self.inputs.start_directory
        config = self.model_config.with_networks(rescorer=False)
        network = load_network(self.inputs.start_directory, config)
        assert isinstance(network, PolygonFRCNN)
        directory = resolve_model_directory(None, "classifier")
        classifier = load_network(directory, load_model_config(directory, "classifier"))
        network.checker = Rescorer()
        network.checker.load_backbone_weights(classifier.get_submodule("backbone"))
        return network

    def build_objective(self, network: nn.Module) -> nn.Module:
        assert isinstance(network, PolygonFRCNN)
        return RescorerObjective(network)
