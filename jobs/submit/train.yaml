# wildtext submit train --address URL -- detector-finetune --from shipped --gpu --workers 2 \
#   --data s3://BUCKET/shards/tt --out s3://BUCKET/runs/a
command: train
