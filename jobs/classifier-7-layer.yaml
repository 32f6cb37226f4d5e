# The paper's 7-layer classifier. On its 10,500 crops, these steps are 200 epochs.
model: classifier
network: 7-layer
classes: [tibetan, chinese, non_text]
crop_width: 180
crop_height: 60
steps: 65600
batch_size: 32
optimiser: adam
learning_rate: 0.0001
weight_decay: 0
warmup_steps: 1
decay_share: 0
drop_steps: 6560
drop_factor: 0.7
label_smoothing: 0
checkpoint_steps: 1640
validation_steps: 3280
validation_samples: 1500
