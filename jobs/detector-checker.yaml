# Adds a rescorer to the --from model, and keeps its other weights. It is the last stage of the
# bundled detector.
model: detector
checker: true
int8: true
steps: 1600
batch_size: 8
learning_rate: 0.0015
warmup_steps: 15
decay_share: 0.8
checkpoint_steps: 100
validation_steps: 1600
validation_samples: 100
seed: 3
view_sizes: [[448, 448], [448, 448], [640, 320], [768, 256]]
mix: {total-text: 54, synthetic: 16, icdar2015: 14, msra-td500: 10, text-free: 6}
