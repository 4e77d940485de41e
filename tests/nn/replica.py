"""One of two training processes: python -m tests.nn.replica RANK FOLDER"""

import sys
from datetime import timedelta
from pathlib import Path

import safetensors.torch
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from tests.nn.plain import pictures, stack

VARIANTS = {"shared": {}, "each": {"keys_per_neuron": True}, "gradient": {"keys_by_gradient": True}}
SHARES = [slice(0, 5), slice(5, 8)]  # Unequal, as a last batch often is.


def train(options, rank=None):
    """Without a rank, one process learns from the whole of each batch."""
    torch.manual_seed(0)
    network, batches = stack(**options), [pictures(8) for _ in range(6)]
    run = network if rank is None else DistributedDataParallel(network)
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for batch in batches:
        # The wrapper averages the replicas' gradients.
        own, scale = (batch, 1) if rank is None else (batch[SHARES[rank]], len(SHARES))
        (scale * run(own).square().sum()).backward()
        optimizer.step()
        optimizer.zero_grad()
    return network.state_dict()


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    torch.set_num_threads(1)
    meeting = (folder / "meeting").as_uri()
    distributed.init_process_group("gloo", meeting, timedelta(seconds=120), len(SHARES), rank)
    if rank == 0:
        safetensors.torch.save_file(train({}), folder / "alone")
    for name, options in VARIANTS.items():
        safetensors.torch.save_file(train(options, rank), folder / f"{name}-{rank}")
    distributed.barrier()
    distributed.destroy_process_group()
