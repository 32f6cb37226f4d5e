"""Communication between the workers of a run. Without a process group, the world size is 1."""

from typing import Any

import torch.distributed as dist
from timm.utils import distribute_bn
from torch import nn


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def get_rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_main_process() -> bool:
    return get_rank() == 0


def all_gather[T](items: list[T]) -> list[T]:
    """Concatenate every worker's picklable `items` in rank order. All workers must call this."""
    if get_world_size() == 1:
        return items
    items_by_rank: list[Any] = [None] * get_world_size()
    dist.all_gather_object(items_by_rank, items)
    return [item for rank_items in items_by_rank for item in rank_items]


def wrap_ddp(module: nn.Module) -> nn.Module:
    """Return `module`, wrapped so that its gradients are averaged over the workers."""
    if get_world_size() == 1:
        return module
    return nn.parallel.DistributedDataParallel(
        module, broadcast_buffers=False, gradient_as_bucket_view=True
    )


def average_batch_norm_statistics(module: nn.Module) -> None:
    """Average running statistics over the workers. Frozen layers are skipped, to stay exact."""
    if get_world_size() > 1:
        layers = [m for m in module.modules() if isinstance(m, nn.BatchNorm2d) and m.training]
        distribute_bn(nn.ModuleList(layers), get_world_size(), reduce=True)
