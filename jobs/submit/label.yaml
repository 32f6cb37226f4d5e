# wildtext submit label --address URL -- s3://BUCKET/photos --out s3://BUCKET/labels
command: label
