# Checks a setup in a few minutes on 2 recent cores, with no download. The model is inaccurate.
model: detector
pretrained: false
steps: 240
batch_size: 8
warmup_steps: 10
checkpoint_steps: 30
validation_steps: 120
validation_samples: 8
view_sizes: [[256, 256]]
