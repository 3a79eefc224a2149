"""Trains a PyTorch model from two processes on two servers, and compares it with plain PyTorch."""

import multiprocessing
import sys

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import shoal
import shoal.torch

WORKERS, STEPS, BATCH, USERS, ITEMS, WIDTH = 2, 30, 64, 200, 500, 8
# On a row with no gradient Adagrad does nothing, so tables and plain PyTorch agree.
OPTIONS = {"lr": 0.1, "initial_accumulator_value": 0.1}
ADAGRAD = {"name": "adagrad", **OPTIONS}


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.users = nn.Embedding(USERS, WIDTH)
        self.history = nn.EmbeddingBag(ITEMS, WIDTH, mode="mean", padding_idx=0)
        self.layers = nn.Sequential(nn.Linear(2 * WIDTH, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, user: Tensor, history: Tensor) -> Tensor:
        return self.layers(torch.cat([self.users(user), self.history(history)], 1)).squeeze(1)


def train(model: nn.Module, optimizer: torch.optim.Optimizer, rank: int, workers: int) -> None:
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        users = torch.randint(USERS, (BATCH,), generator=generator)
        history = torch.randint(-100, ITEMS, (BATCH, 12), generator=generator).clamp(min=0)
        users, history = users[rank::workers], history[rank::workers]
        loss = functional.binary_cross_entropy_with_logits(model(users, history), users % 2.0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def work(address: str, rank: int) -> None:
    torch.set_num_threads(1)
    with shoal.connect(address, workers=WORKERS, rank=rank) as client:
        model = Recommender()
        # Starting from the module's rows makes the comparison possible. With `dim=WIDTH` in place
        # of `value`, a table starts empty and takes any 64-bit id.
        users = client.create_table(
            "users.weight", value=model.users.weight.detach().numpy(), optimizer=ADAGRAD
        )
        items = client.create_table(
            "history.weight",
            value=model.history.weight.detach().numpy(),
            optimizer=ADAGRAD,
            padding_idx=0,
        )
        model.users = shoal.torch.Embedding(users)
        model.history = shoal.torch.EmbeddingBag(items, mode="mean")
        train(model, shoal.torch.Optimizer(client, model, ADAGRAD), rank, WORKERS)


def main() -> int:
    with shoal.Cluster(servers=2) as cluster:
        spawn = multiprocessing.get_context("spawn")
        workers = [spawn.Process(target=work, args=(cluster.address, r)) for r in range(WORKERS)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        trained = {handle.name: handle.pull() for handle in cluster.connect().parameters()}

    plain = Recommender()
    train(plain, torch.optim.Adagrad(plain.parameters(), **OPTIONS), rank=0, workers=1)
    difference = max(
        np.abs(trained[name] - value.numpy()).max() for name, value in plain.state_dict().items()
    )
    print(f"largest difference from plain PyTorch: {difference:.1e}")
    return 0 if difference < 1e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
