"""Training without Ray. `run.train` is the entry point, and `tasks` has one task per model kind.

Data loading processes import only `training.data`, which does not import torch.
"""
