"""A small convolutional network of memory layers beside its classic twin, on Fashion-MNIST.

    python examples/stacked_convolutions.py

Both start from the same weights and see each picture once: first shuffled, and then, from the
start again, task by task with no replay.
"""

import argparse
import copy
import statistics

import torch
from fashion_mnist import add_data_options, load_tasks
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader

from memhead.nn import MemoryConv2d, MemoryLinear, Resize, costs


def classic_network() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 10),
    )


def memory_twin(classic: nn.Sequential) -> nn.Sequential:
    """Lower layers get fewer units, as the paper advises: edges are shared by all classes."""
    shared = {"sharpness": 25, "match_threshold": 0.9}
    network = copy.deepcopy(classic)
    network[0] = MemoryConv2d.from_conv2d(classic[0], n_units=2, projection=Resize(7, 7), **shared)
    network[2] = MemoryConv2d.from_conv2d(classic[2], n_units=4, **shared)
    network[5] = MemoryLinear.from_linear(classic[5], n_units=32, **shared)
    return network


def train(network: nn.Module, stages: list, learning_rate: float, seed: int) -> None:
    optimizer = torch.optim.SGD(network.parameters(), learning_rate)
    order = torch.Generator().manual_seed(seed)
    network.train()
    for stage in stages:
        for pictures, labels in DataLoader(stage, 16, shuffle=True, generator=order):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(pictures), labels).backward()
            optimizer.step()


@torch.no_grad()
def accuracy(network: nn.Module, tests: list) -> float:
    network.eval()
    batches = DataLoader(ConcatDataset(tests), 256)
    hits = [network(pictures).argmax(dim=1) == labels for pictures, labels in batches]
    return torch.cat(hits).float().mean().item()


parser = argparse.ArgumentParser(description=__doc__)
add_data_options(parser, train=1000, test=500)
parser.add_argument("--seeds", type=int, default=3)
options = parser.parse_args()

tasks, tests = load_tasks(options)
print(costs(memory_twin(classic_network()), torch.zeros(1, 1, 28, 28)))

# Rates were chosen with --validate. Shuffled, 0.3 does a little better, but can diverge.
orders = [("shuffled", [ConcatDataset(tasks)], 0.1), ("task by task", tasks, 0.003)]
for order, stages, learning_rate in orders:
    for kind in ("classic", "memory"):
        scores = []
        for seed in range(options.seeds):
            torch.manual_seed(seed)
            network = classic_network() if kind == "classic" else memory_twin(classic_network())
            train(network, stages, learning_rate, seed)
            scores.append(accuracy(network, tests))
        each = ", ".join(f"{score:.1%}" for score in scores)
        print(f"{order}, {kind}: {statistics.mean(scores):.1%} (by seed: {each})")
