# One job on a cluster of its own, which ends with it. A retry resumes from the committed rows.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: wildtext-label
spec:
  entrypoint: wildtext label s3://BUCKET/photos --out s3://BUCKET/labels --address auto --wait 900
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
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
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
