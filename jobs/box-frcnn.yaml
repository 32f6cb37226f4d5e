# The paper's Box-FRCNN: the second stage of Polygon-FRCNN-3, validated and run on its boxes.
model: polygon-frcnn
pairs: 3
output: box
steps: 100000
batch_size: 1
optimiser: sgd
learning_rate: 0.0003
weight_decay: 0
decay_share: 0
checkpoint_steps: 1000
validation_steps: 5000
mix: {total-text: 1, icdar2015: 1}
