# Checks a setup in a few minutes on 2 recent cores, with no download. The model is inaccurate.
model: classifier
classes: auto
pretrained: false
steps: 400
batch_size: 32
warmup_steps: 10
checkpoint_steps: 50
validation_steps: 200
validation_samples: 100
false_alarm_photos: 50
