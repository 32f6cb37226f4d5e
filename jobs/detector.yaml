# Stage 2 of the bundled detector, --from the model of detector-pretrain. It gives the teacher.
model: detector
preserve: false
steps: 30000
batch_size: 8
decay_share: 0.8
flip_probability: 0.4
view_sizes: [[448, 448], [448, 448], [640, 320], [768, 256]]
mix: {total-text: 50, synthetic: 29, icdar2015: 12, msra-td500: 6, text-free: 3}
