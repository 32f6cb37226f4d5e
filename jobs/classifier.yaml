# Stage 1 of the bundled classifier.
model: classifier
stride: 32
steps: 18000
batch_size: 96
checkpoint_steps: 1000
validation_steps: 4500
mislabelled_text: 0.02
false_alarm_photos: 1000
class_weights: {latin: 2.2, chinese: 1.2, other: 0.7, non_text: 1.3}
mix:
  total-text: 5
  icdar2015: 2
  msra-rest: 1.5
  text-free: 5
  print: 1
  synthetic: 3
  synthetic-crops: 6
