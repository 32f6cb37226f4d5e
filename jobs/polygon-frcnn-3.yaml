# The paper's Polygon-FRCNN-3, second stage. It starts --from the model of the first.
model: polygon-frcnn
pairs: 3
steps: 100000
batch_size: 1
optimiser: sgd
learning_rate: 0.0003
weight_decay: 0
decay_share: 0
checkpoint_steps: 1000
validation_steps: 5000
mix: {total-text: 1, icdar2015: 1}
