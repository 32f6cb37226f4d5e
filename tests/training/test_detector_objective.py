import copy

import numpy as np
import pytest
import torch
from torch import nn

from helpers import render_page
from wildtext import WildtextError
from wildtext.config.detector import SMALL_ARCHITECTURE
from wildtext.config.trainer import TrainerConfig
from wildtext.geometry import ribbons
from wildtext.modeling.detector import PolygonFRCNN
from wildtext.modeling.roi_head import sample_features, sample_features_dense
from wildtext.training.checkpoint import Checkpoint
from wildtext.training.data.detector_transforms import DetectionSample
from wildtext.training.data.targets import collate_samples
from wildtext.training.objectives.detector import LOSS_WEIGHTS, DetectorObjective
from wildtext.training.objectives.losses import compute_vertex_error
from wildtext.training.trainer import Trainer

IMAGE, BOXES = render_page((256, 128), 20, row_count=2, column_count=2)
PIXELS, WORDS = np.asarray(IMAGE), ribbons.from_polygons(BOXES)


def make_batch(words=WORDS, **flags):
    return collate_samples([DetectionSample(PIXELS, words, [], **flags)] * 2)


@pytest.fixture
def network():
    torch.manual_seed(0)
    return PolygonFRCNN(SMALL_ARCHITECTURE)


def test_vertex_error_is_invariant_to_direction_and_scale():
    word = torch.from_numpy(ribbons.from_box((0, 0, 80, 20), 5))[None]
    shifted = word + torch.tensor([0, 5])
    assert compute_vertex_error(word.flip(1, 2), word).item() == 0
    assert compute_vertex_error(shifted, word).item() == 0.25
    assert compute_vertex_error(3 * shifted, 3 * word).item() == 0.25


def test_training_step_reads_nothing_on_the_host(network):
    """A tensor on the meta device has no values, so any read or data-dependent shape raises."""
    teacher = PolygonFRCNN(SMALL_ARCHITECTURE.with_changes(channels=96))
    config = TrainerConfig(steps=1, batch_size=2)
    trainer = Trainer(DetectorObjective(network, teacher), config, torch.device("meta"))
    losses, gradient_norm = trainer.compute_gradients(make_batch(is_distilled=True))
    assert losses.keys() == LOSS_WEIGHTS.keys()
    assert all(p.grad.is_meta for p in network.parameters())
    with pytest.raises(RuntimeError, match="meta"):
        bool(gradient_norm.isfinite())


def test_objective_has_finite_gradients_without_text(network):
    objective = DetectorObjective(network, copy.deepcopy(network))
    sum(objective(make_batch(WORDS[:0], is_distilled=True)).values()).backward()
    assert all(p.grad.isfinite().all() for p in objective.parameters() if p.requires_grad)
    assert not any(p.requires_grad for p in objective.distillation.teacher.parameters())


def test_teacher_losses_apply_only_to_distilled_samples(network):
    objective = DetectorObjective(network, PolygonFRCNN(SMALL_ARCHITECTURE))
    labeled, distilled = objective(make_batch()), objective(make_batch(is_distilled=True))
    assert all(loss == 0 for name, loss in labeled.items() if name.startswith("teacher"))
    assert distilled["teacher_features"] > 0.1


def test_teacher_features_loss_is_zero_for_a_copy(network):
    objective = DetectorObjective(network, copy.deepcopy(network)).eval()
    assert objective(make_batch(is_distilled=True))["teacher_features"].item() < 1e-6


class ConstantGradientObjective(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = nn.ModuleDict({"backbone": nn.Linear(1, 1), "head": nn.Linear(1, 1)})
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, gradient):
        return {"sum": gradient * sum(parameter.sum() for parameter in self.parameters())}


def test_frozen_stages_keep_their_weights_and_statistics(network):
    network.proposer.backbone.freeze_stages(2)
    body = network.proposer.backbone.body
    before = copy.deepcopy(body.state_dict())
    config = TrainerConfig(steps=1, batch_size=2)
    Trainer(DetectorObjective(network), config, torch.device("cpu")).train_step(make_batch())
    changed = {name for name, value in body.state_dict().items() if not value.equal(before[name])}
    assert {".".join(name.split(".")[:2]) for name in changed} == {"blocks.2", "blocks.3"}


def test_anchor_bounds_the_drift_of_a_long_run():
    objective = ConstantGradientObjective()
    keys = {"learning_rate": 0.01, "backbone_rate_factor": 0.5, "decay_share": 0}
    config = TrainerConfig(steps=300, batch_size=1, **keys)
    trainer = Trainer(objective, config, torch.device("cpu"), anchor_steps=10)
    anchor_weights = copy.deepcopy(objective.network.state_dict())
    trainer.restore_checkpoint(Checkpoint(0, objective.state_dict(), anchor_weights=anchor_weights))
    for _ in range(config.steps):
        trainer.train_step(1.0)
    # The fixed point of w = (w - 0.01) * 0.9. Without the anchor, w would be about -2.7.
    assert objective.network["head"].weight.item() == pytest.approx(-0.09, rel=0.01)
    assert objective.network["backbone"].weight.item() == pytest.approx(-0.045, rel=0.01)


def test_trainer_reports_divergence_with_step_and_rate():
    config = TrainerConfig(steps=100, batch_size=1)
    trainer = Trainer(ConstantGradientObjective(), config, torch.device("cpu"))
    for _ in range(49):
        trainer.train_step(np.nan)
    with pytest.raises(WildtextError, match=r"diverged at step 50.*learning_rate=0\.002"):
        trainer.train_step(np.nan)


def test_sample_features_equals_dense_sampling():
    torch.manual_seed(0)
    features, points = torch.randn(2, 6, 9, 4), torch.rand(2, 50, 2) * 14 - 3
    expected = sample_features_dense(features, points[:, None])[:, 0]
    torch.testing.assert_close(sample_features(features, points, torch.arange(2)), expected)
