# Stage 3 of the bundled classifier, --from the model of classifier-polish: more lone glyphs.
model: classifier
steps: 400
batch_size: 48
learning_rate: 0.0005
warmup_steps: 20
anchor_steps: 300
replay_fraction: 0.25
label_smoothing: 0.01
validation_steps: 400
validation_samples: 60
false_alarm_photos: 120
class_weights: {latin: 3.4, chinese: 2.3, tibetan: 1.2, other: 1.6, non_text: 1.35}
mix: {synthetic-pages: 9, total-text: 9, korean-signs: 4, hindi-signs: 4, xfund: 2, text-free: 9}
