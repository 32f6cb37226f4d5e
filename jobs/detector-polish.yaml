# Stage 4 of the bundled detector, --from the model of detector-distill: pages, and more scripts.
model: detector
preserve: false
int8: true
steps: 6600
batch_size: 8
learning_rate: 0.0006
backbone_rate_factor: 0.83
warmup_steps: 30
decay_share: 0.8
seed: 3
mix:
  total-text: 42
  vintext: 9
  bkai: 1.5
  icdar2015: 9
  taiwan-streets: 4
  msra-td500: 3
  korean-signs: 1.5
  hindi-signs: 1.5
  funsd: 3
  xfund: 2
  woodblock-lines: 2
  tibetan-books: 1
  text-free: 2.5
  synthetic: 7
  synthetic-pages: 15
