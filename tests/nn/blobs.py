"""A small class-incremental problem, and a learner for it."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

from memhead.nn import SlowLearner


def blob_tasks(seed=0, rows=20):
    """Three tasks of two classes. All lie to one side of the origin, as real features do."""
    generator = torch.Generator().manual_seed(seed)
    classes = torch.arange(6).repeat_interleave(rows)
    inputs = 2 + 3 * torch.eye(8)[classes] + 0.3 * torch.randn(6 * rows, 8, generator=generator)
    return list(map(TensorDataset, inputs.chunk(3), (10 * classes).chunk(3)))


def learner(head="memory", **options):
    """Every call gives the same start. Dropout makes a run depend on the random state."""
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.1))
    return SlowLearner(backbone, head, **{"epochs": 2, "batch_size": 8} | options)
