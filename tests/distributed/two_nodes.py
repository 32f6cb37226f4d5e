"""Trains on a cluster of two nodes with one declared GPU each, and saves what each worker saw.

It is a separate program because Ray reads its settings once, on import.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch

from wildtext.config.recipes import load_recipe
from wildtext.distributed._compat import isolate_ray
from wildtext.distributed.cluster import connect_ray
from wildtext.training.checkpoint import Checkpoint, save_checkpoint
from wildtext.training.run import resolve_inputs, run_worker
from wildtext.training.tasks import get_task_type


def decode_with_name(decode, sample, dataset):
    return sample.name, decode(sample, dataset)


def make_batch_with_names(make_batch, items, rng):
    names, images = zip(*items, strict=True)
    return names, make_batch(images, rng)


def run_recorded_worker(task, chunks, device):
    import ray

    names, objectives, build_objective = [], [], task.build_objective

    def record_names(chunk):
        names.extend(name for batch_names, _ in chunk for name in batch_names)
        return [batch for _, batch in chunk]

    def record_objective(network):
        objectives.append(build_objective(network))
        return objectives[-1]

    object.__setattr__(task, "build_objective", record_objective)
    # The GPUs are only declared, so the arithmetic stays on the CPU.
    run_worker(task, map(record_names, chunks), torch.device("cpu"))
    record = {
        "node": ray.get_runtime_context().get_node_id(),
        "device": device.type,
        "names": names,
        "weights": objectives[0].state_dict(),
    }
    torch.save(record, task.inputs.run_directory / f"worker-{torch.distributed.get_rank()}.pt")


def main(recipe_path, shards, run_directory):
    inputs = resolve_inputs(load_recipe(recipe_path), [shards], run_directory)
    task = get_task_type(inputs.recipe).create(inputs, SimpleNamespace(worker_count=2))
    loader = replace(
        task.loader,
        decode=partial(decode_with_name, task.loader.decode),
        make_batch=partial(make_batch_with_names, task.loader.make_batch),
    )
    save_checkpoint(Checkpoint(0, task.initialize_objective().state_dict()), run_directory)

    with isolate_ray():
        from ray.cluster_utils import Cluster

        ray_cluster = Cluster()
        try:
            ray_cluster.add_node(num_cpus=0, include_dashboard=False)
            nodes = [ray_cluster.add_node(num_cpus=1, num_gpus=1) for _ in range(2)]
            (run_directory / "nodes").write_text(" ".join(node.node_id for node in nodes))
            with connect_ray(ray_cluster.address) as cluster:
                from wildtext.distributed.train_engine import RayEngine

                worker_count = cluster.resolve_worker_count(None, gpu=True)
                private_cluster = replace(cluster, wait_timeout_s=None)  # for gloo, not NCCL
                engine = RayEngine(worker_count, True, run_directory, private_cluster)
                engine.run_workers(partial(run_recorded_worker, task), loader, completed_steps=0)
        finally:
            ray_cluster.shutdown()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
