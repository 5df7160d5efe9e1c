"""The peer: a probabilistic ensemble in PyTorch, after Chua et al. (2018), with early stopping for each member."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import silu, softplus

MEMBERS, BATCH, PATIENCE, CUTS = 5, 256, 5, 2


class Ensemble:
    """Each member gives a mean and a variance. As the held-out error stalls, the rate is cut until training ends."""

    def __init__(self, hidden=(200, 200, 200, 200), rate=1e-3, decay=0.01, seed=0):
        self.hidden, self.rate, self.decay, self.seed = hidden, rate, decay, seed

    def _forward(self, x):
        for weight, bias in self.layers[:-1]:
            x = silu(torch.baddbmm(bias, x, weight))
        mean, log_variance = torch.baddbmm(self.layers[-1][1], x, self.layers[-1][0]).chunk(2, dim=-1)
        return mean, -12 + softplus(13 - softplus(1 - log_variance))

    def fit(self, x, y):
        for _ in self.training(x, y):
            pass
        return self

    def training(self, x, y):
        """Yields at each check, when `predict` uses the best weights so far."""
        torch.manual_seed(self.seed)
        self.units = x.mean(axis=0), x.std(axis=0), y.mean(axis=0), y.std(axis=0)
        x, y = (torch.tensor((a - a.mean(axis=0)) / a.std(axis=0), dtype=torch.float32) for a in (x, y))
        held, kept = torch.randperm(len(x)).tensor_split([min(len(x) // 10, 2000)])
        self.layers = [
            ((torch.randn(MEMBERS, a, b) / (2 * a**0.5)).requires_grad_(), torch.zeros(MEMBERS, 1, b).requires_grad_())
            for a, b in pairwise([x.shape[1], *self.hidden, 2 * y.shape[1]])
        ]
        training = self.layers
        weights = [array for layer in self.layers for array in layer]
        optimiser = torch.optim.AdamW(weights, self.rate, weight_decay=self.decay, fused=True)
        best, lowest = [array.detach().clone() for array in weights], torch.full((MEMBERS,), torch.inf)
        stalled = cuts = 0
        # A check every epoch, or every 50 steps if an epoch is shorter.
        steps = max(50, len(kept) // BATCH)
        while cuts <= CUTS:
            for rows in kept[torch.randint(len(kept), (steps, MEMBERS, BATCH))]:
                mean, log_variance = self._forward(x[rows])
                optimiser.zero_grad()
                ((mean - y[rows]) ** 2 * torch.exp(-log_variance) + log_variance).mean().backward()
                optimiser.step()
            with torch.no_grad():
                errors = ((self._forward(x[held].expand(MEMBERS, -1, -1))[0] - y[held]) ** 2).mean(dim=(1, 2))
                for stored, array in zip(best, weights):
                    stored[errors < lowest] = array[errors < lowest]
            stalled = 0 if (errors < 0.99 * lowest).any() else stalled + 1
            lowest = torch.minimum(lowest, errors)
            if stalled == PATIENCE:
                stalled, cuts = 0, cuts + 1
                optimiser.param_groups[0]["lr"] *= 0.3
            self.layers = list(zip(best[::2], best[1::2]))
            yield True
            self.layers = training if cuts <= CUTS else self.layers

    def predict(self, x):
        """The mean and standard deviation."""
        centre, scale, offset, spread = self.units
        with torch.no_grad():
            mean, log_variance = self._forward(torch.tensor((x - centre) / scale).float().expand(MEMBERS, -1, -1))
        variance = log_variance.exp().mean(dim=0) + mean.var(dim=0)
        return offset + spread * mean.mean(dim=0).numpy(), spread * np.sqrt(variance.numpy())
