# A standing cluster for `wildtext submit`. Both groups grow from zero.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: wildtext
spec:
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
