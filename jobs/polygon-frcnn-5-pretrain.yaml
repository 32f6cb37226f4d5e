# The paper's Polygon-FRCNN-5, first stage: from ImageNet weights, on legible COCO-Text.
model: polygon-frcnn
pairs: 5
steps: 100000
batch_size: 1
optimiser: sgd
learning_rate: 0.003
weight_decay: 0
decay_share: 0
checkpoint_steps: 1000
validation_steps: 10000
mix: {coco-text: 1}
