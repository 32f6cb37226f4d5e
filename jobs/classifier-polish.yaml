# Stage 2 of the bundled classifier, --from the model of `classifier`: real Chinese, Korean,
# Devanagari and woodblock text, pages, and the finished detector's false positives.
model: classifier
preserve: false
int8: true
steps: 2200
batch_size: 64
learning_rate: 0.0005
warmup_steps: 30
decay_share: 0.8
label_smoothing: 0.01
validation_steps: 1100
false_alarm_photos: 500
class_weights: {latin: 3.4, chinese: 1.9, tibetan: 1.6, other: 1.2, non_text: 1.35}
mix:
  total-text: 9
  icdar2015: 3
  vintext: 3
  msra-rest: 2
  korean-signs: 2
  hindi-signs: 3
  funsd: 3
  xfund: 2
  print: 1
  tibetan-books: 0.7
  woodblock-lines: 1.3
  text-free: 9
  synthetic-pages: 3
  synthetic-crops: 7
