"""A method of your own for the backbone suite. From this folder:

    memhead bench backbone PHOTOS --method slca --add first_task_tuning:FirstTaskTuning

It fine-tunes the backbone on the first task alone, and answers with the nearest class mean.
"""

import torch
from torch import nn
from torch.nn import functional


class FirstTaskTuning:
    def __init__(self, backbone, rate):
        self.backbone, self.rate, self.means = backbone, rate, []
        self.device = next(backbone.parameters()).device

    def partial_fit(self, X, y):
        """One task: bytes of shape (images, channels, height, width), and new classes."""
        images, labels = torch.tensor(X), torch.tensor(y, device=self.device)
        if not self.means:
            self.tune(images, labels)
        features = self.features(images)
        self.means += [features[labels == label].mean(dim=0) for label in labels.unique()]

    def predict(self, X):
        distances = torch.cdist(self.features(torch.tensor(X)), torch.stack(self.means))
        return distances.argmin(dim=1).cpu().numpy()

    def tune(self, images, labels):
        head = nn.Linear(self.features(images[:1]).shape[1], len(labels.unique()))
        network = nn.Sequential(self.backbone, head.to(self.device))
        optimizer = torch.optim.SGD(network.parameters(), self.rate)
        for rows in torch.randperm(len(labels)).split(32):
            optimizer.zero_grad()
            logits = network(images[rows].to(self.device))
            functional.cross_entropy(logits, labels[rows]).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()

    @torch.no_grad()
    def features(self, images):
        parts = [self.backbone(part.to(self.device)) for part in images.split(128)]
        return functional.normalize(torch.cat(parts))


FirstTaskTuning.grid = {"rate": (1e-4, 1e-3)}  # Searched on validation images.
