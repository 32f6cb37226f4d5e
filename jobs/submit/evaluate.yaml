# wildtext submit evaluate --address URL -- shards s3://BUCKET/shards/tt --detector s3://BUCKET/runs/a/model
command: evaluate
cpus: 1  # the driver does the work, so it belongs on a worker node; --gpu needs `gpus: 1` too
