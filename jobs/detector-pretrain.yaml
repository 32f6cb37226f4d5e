# Stage 1 of the bundled detector: an ImageNet backbone, on real photos at a constant rate.
model: detector
backbone: mobilenetv4_conv_small.e2400_r224_in1k
steps: 1500
batch_size: 8
decay_share: 0
flip_probability: 0.4
view_sizes: [[448, 448], [448, 448], [640, 320], [768, 256]]
mix: {total-text: 66, icdar2015: 20, msra-td500: 10, text-free: 4}
