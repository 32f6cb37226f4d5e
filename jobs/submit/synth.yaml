# wildtext submit synth --address URL -- scenes --count 100000 --workers 32 --out s3://BUCKET/shards/synthetic
command: synth
