# A ConvNeXt-T detector for GPUs, and a teacher for detector-distill. The schedule is untuned.
model: detector
backbone: convnext_tiny_short
channels: 128
head_channels: [96, 128, 128, 384]
drop_path_rate: 0.15
steps: 10000
batch_size: 48
learning_rate: 0.0015
backbone_rate_factor: 0.27
warmup_steps: 150
decay_share: 0.75
checkpoint_steps: 1000
flip_probability: 0.2
crops_per_image: 4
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
