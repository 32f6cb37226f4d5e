# Adapts a detector to your own images. Use it with --from shipped, or --from a model directory.
model: detector
steps: 2000
batch_size: 4
learning_rate: 0.0005
frozen_stages: 2
validation_steps: 250
view_sizes: [[448, 448], [448, 448], [640, 320], [768, 256]]
