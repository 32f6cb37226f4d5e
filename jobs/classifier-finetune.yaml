# Adapts a classifier to your own images, and adds any new classes in them.
# Use it with --from shipped, or --from a model directory.
model: classifier
classes: auto
steps: 1500
batch_size: 32
learning_rate: 0.001
validation_steps: 250
