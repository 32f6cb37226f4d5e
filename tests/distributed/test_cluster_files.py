"""Checks of cluster/ and infra/ that need no cloud, Kubernetes or Docker."""

import json
import re
import shlex
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import typer
import yaml
from ray.serve import Deployment
from ray.serve.schema import ServeDeploySchema

from helpers import validate_autoscaler_config
from wildtext import WildtextError
from wildtext.cli.main import app
from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed._compat import SERVE_ENVIRONMENT
from wildtext.distributed.serve import build
from wildtext.service.config import ServiceConfig

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "infra/Dockerfile").read_text()


def read_config(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


CLUSTERS = {
    "cluster": read_config("ray-cluster.yaml")["spec"],
    "job": read_config("ray-job.yaml")["spec"]["rayClusterSpec"],
    "service": read_config("ray-service.yaml")["spec"]["rayClusterConfig"],
}


def test_dockerfile_sets_serve_environment():
    arguments = DOCKERFILE.split()
    assert {f"{name}={value}" for name, value in SERVE_ENVIRONMENT.items()} <= set(arguments)


@pytest.mark.parametrize("name", CLUSTERS)
def test_kuberay_cluster_has_token_auth_and_matching_images(name):
    cluster = CLUSTERS[name]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]
    targets = re.findall(r"^FROM base AS (\w+)", DOCKERFILE, re.M)
    for group in cluster["headGroupSpec"], *cluster["workerGroupSpecs"]:
        (container,) = group["template"]["spec"]["containers"]
        target = container["image"].removeprefix("wildtext:")
        assert target in targets
        assert (target == "cuda") == ("nvidia.com/gpu" in container["resources"]["limits"])
        if name == "service":
            assert [(e["name"], *e["valueFrom"]) for e in container["env"]] == [
                ("WILDTEXT_TOKEN", "secretKeyRef")
            ]


def test_rayjob_entrypoint_uses_existing_options():
    _, name, *arguments = shlex.split(read_config("ray-job.yaml")["spec"]["entrypoint"])
    known_options = {o for p in typer.main.get_command(app).commands[name].params for o in p.opts}
    assert {word for word in arguments if word.startswith("--")} <= known_options


def test_rayservice_args_reach_deployments(monkeypatch):
    config = yaml.safe_load(read_config("ray-service.yaml")["spec"]["serveConfigV2"])
    (application,) = ServeDeploySchema(**config).applications
    bound = {}
    monkeypatch.setattr(Deployment, "bind", lambda self, *args: bound.update({self.name: args[0]}))
    build(application.args)
    assert bound == {
        "ingress": ServiceConfig(max_requests=128),
        "detector": PipelineConfig(gpu=True),
        "classifier": PipelineConfig(gpu=True),
    }
    assert [d.name for d in application.deployments] == ["ingress", "detector", "classifier"]


def test_build_rejects_unknown_argument():
    with pytest.raises(WildtextError, match="treshold"):
        build({"treshold": 0.3})


def test_vm_config_matches_ray_schema():
    config = read_config("aws-vms.yaml")
    validate_autoscaler_config(config)
    assert config["head_node_type"] in config["available_node_types"]


def test_vm_node_types_name_an_ami():
    node_types = read_config("aws-vms.yaml")["available_node_types"]
    for node_type in node_types.values():
        assert "nvidia-driver" in node_type["node_config"]["ImageId"]


def test_dockerfile_home_matches_user():
    base_stage = DOCKERFILE.split("\nFROM ")[2]
    assert "--create-home --uid 1000 ray" in base_stage
    assert "\nENV HOME=/home/ray\n" in base_stage
    assert set(re.findall(r"^USER (.*)", DOCKERFILE, re.M)) == {"1000"}


@pytest.fixture(scope="module")
def storage_locals(tmp_path_factory):
    """The module's values, evaluated without its resources, which would need the provider."""
    if not shutil.which("tofu"):
        pytest.skip("needs OpenTofu's `tofu` on the PATH")
    module, directory = ROOT / "infra/storage", tmp_path_factory.mktemp("tofu")
    subprocess.run(["tofu", "fmt", "-check", "-diff", module], check=True)
    for name in ("variables.tf", "policies.tf"):
        shutil.copy(module / name, directory)
    command = ["tofu", f"-chdir={directory}", "console", "-var=bucket=b"]
    expression = (
        "jsonencode({access = local.access, autoscaling = local.autoscaling,"
        " head_name = local.head_name, worker_name = var.name})"
    )
    return json.loads(json.loads(subprocess.check_output(command, input=expression, text=True)))


def find_statement(policy, action):
    (statement,) = (item for item in policy["Statement"] if action in item["Action"])
    return statement


def test_storage_role_writes_only_output_prefixes(storage_locals):
    policy = storage_locals["access"]
    prefixes = "exports", "labels", "runs", "shards"
    expected = [f"arn:aws:s3:::b/{prefix}/*" for prefix in prefixes]
    assert find_statement(policy, "s3:PutObject")["Resource"] == expected
    assert not any("*" in action for item in policy["Statement"] for action in item["Action"])


def test_head_role_matches_vm_config(storage_locals):
    config, policy = read_config("aws-vms.yaml"), storage_locals["autoscaling"]
    profiles = {
        name: node_type["node_config"]["IamInstanceProfile"]["Name"]
        for name, node_type in config["available_node_types"].items()
    }
    assert profiles.pop(config["head_node_type"]) == storage_locals["head_name"]
    (worker_name,) = set(profiles.values())
    assert worker_name == storage_locals["worker_name"]
    passed_roles = find_statement(policy, "iam:PassRole")["Resource"]
    assert passed_roles == [f"arn:aws:iam::*:role/{worker_name}"]
    condition = find_statement(policy, "ec2:TerminateInstances")["Condition"]["StringEquals"]
    assert condition == {"aws:ResourceTag/ray-cluster-name": config["cluster_name"]}
