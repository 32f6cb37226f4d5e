# wildtext submit prepare --address URL -- total-text /data/total_text --out s3://BUCKET/shards/tt
command: prepare
cpus: 1  # the driver does the work, so it belongs on a worker node
