# ray up cluster/aws-vms.yaml, then ray dashboard cluster/aws-vms.yaml for a tunnel to submit through.
#
# `ray up` needs boto3, and a token from `ray get-auth-token --generate`. infra/storage creates
# the two instance profiles.
cluster_name: wildtext
max_workers: 20
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  container_name: wildtext
  image: REGISTRY/wildtext:cpu
  pull_before_run: true
  run_options: [--env RAY_AUTH_MODE=token, --ulimit nofile=65536:65536]

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
cluster_synced_files: []

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7a.large
      # This image has Docker and a current NVIDIA driver. The cuda image needs driver 580 or later,
      # and Ray's default AMI has one for CUDA 11.2.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: wildtext-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, Encrypted: true}}
  cpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8}
    node_config:
      InstanceType: c7a.2xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: wildtext}
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    docker:
      worker_image: REGISTRY/wildtext:cuda
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: wildtext}
      BlockDeviceMappings: *disk

# The image has wildtext and Ray. The head's autoscaler also needs boto3.
setup_commands: []
head_setup_commands:
  - python -m pip install --user boto3 aiobotocore
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
