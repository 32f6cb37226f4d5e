# Stage 3 of the bundled detector: the small network, which has no ImageNet weights, learns from a
# teacher. Name another with --set teacher=DIRECTORY.
model: detector
pretrained: false
teacher: shipped
steps: 30000
batch_size: 8
decay_share: 0.8
validation_steps: 5000
mix: {total-text: 50, synthetic: 29, icdar2015: 12, msra-td500: 6, text-free: 3}
