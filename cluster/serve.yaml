# serve deploy cluster/serve.yaml --address http://127.0.0.1:8265
#
# To answer other machines, start every node with WILDTEXT_TOKEN set and change the host to 0.0.0.0.
http_options:
  host: 127.0.0.1
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: wildtext
    import_path: wildtext.distributed.serve:build
    args:  # the options of `wildtext serve`, with underscores
      quality: balanced
      max_request_mib: 32
    deployments:
      - name: ingress
        ray_actor_options: {num_cpus: 0.5}
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 16}
      - name: detector
        ray_actor_options: {num_cpus: 1}
        user_config: {max_batch_size: 1, batch_wait_timeout_s: 0}
        max_ongoing_requests: 4
        autoscaling_config:
          min_replicas: 1
          max_replicas: 32
          target_ongoing_requests: 1.5
          upscale_delay_s: 10
          downscale_delay_s: 300
      - name: classifier
        ray_actor_options: {num_cpus: 0.5}
        user_config: {max_batch_size: 16, batch_wait_timeout_s: 0}
        max_ongoing_requests: 32
        autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 2}
