# The HTTP service on GPUs. Its pods wait for the Secret wildtext-token.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: wildtext-http
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    logging_config: {enable_access_log: false}
    applications:
      - name: wildtext
        import_path: wildtext.distributed.serve:build
        args: {gpu: true, max_requests: 128}
        deployments:
          - name: ingress
            ray_actor_options: {num_cpus: 1}
            autoscaling_config: {min_replicas: 2, max_replicas: 16, target_ongoing_requests: 16}
          - name: detector
            ray_actor_options: {num_cpus: 4, num_gpus: 0.75}  # its cores decode
            user_config: {max_batch_size: 16, batch_wait_timeout_s: 0.005}
            max_ongoing_requests: 64
            autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 16}
          - name: classifier
            ray_actor_options: {num_cpus: 1, num_gpus: 0.25}
            user_config: {max_batch_size: 16, batch_wait_timeout_s: 0.002}
            max_ongoing_requests: 32
            autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 16}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # work goes to the groups below
      template:
        spec:
          serviceAccountName: wildtext
          containers:
            - name: head
              image: wildtext:cpu
              resources:
                limits: {cpu: "2", memory: 8Gi}
              env: &token
                - name: WILDTEXT_TOKEN
                  valueFrom:
                    secretKeyRef: {name: wildtext-token, key: token}
    workerGroupSpecs:
      - groupName: cpu
        minReplicas: 0
        maxReplicas: 16
        template:
          spec:
            serviceAccountName: wildtext
            containers:
              - name: worker
                image: wildtext:cpu
                resources:
                  limits: {cpu: "8", memory: 16Gi}
                env: *token
      - groupName: gpu
        minReplicas: 0
        maxReplicas: 4
        template:
          spec:
            serviceAccountName: wildtext
            containers:
              - name: worker
                image: wildtext:cuda
                resources:
                  limits: {cpu: "7", memory: 28Gi, nvidia.com/gpu: "1"}
                env: *token
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
