"""shoal.torch's embeddings and optimizer, beside PyTorch's own."""

import copy

import pytest
import torch
from harness import ROOT, assert_close, run_python
from torch import nn

import shoal
import shoal.torch

ROWS, WIDTH = 400, 16
SGD = {"name": "sgd", "lr": 0.5}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def table_like(client, module, **options):
    return client.create_table("t", value=module.weight.detach().numpy(), optimizer=SGD, **options)


def assert_trains_alike(client, plain, served, loss_of):
    optimizers = torch.optim.SGD(plain.parameters(), lr=0.5), shoal.torch.Optimizer(client, served)
    for _ in range(3):
        losses = []
        for module, optimizer in zip((plain, served), optimizers, strict=True):
            optimizer.zero_grad()
            losses.append(loss_of(module))
            losses[-1].backward()
            optimizer.step()
        assert losses[1].item() == pytest.approx(losses[0].item(), abs=1e-4)
    assert_close(client.table("t").pull(), next(plain.parameters()).detach().numpy(), 1e-5)


def test_the_example_reaches_the_weights_of_plain_pytorch(command):
    result = run_python(ROOT / "examples" / "torch_training" / "train.py", seconds=300)
    assert float(result.stdout.split()[-1]) < 1e-5


@pytest.mark.parametrize("order", ["shoal, torch", "torch, shoal"])
def test_either_import_order_works(command, order):
    script = f"""
        import {order}
        with shoal.Cluster() as cluster:
            table = cluster.connect().create_table("t", 3)
            print(shoal.torch.Embedding(table)(torch.tensor([[1, 2]])).shape)
    """
    assert run_python(script).stdout == "torch.Size([1, 2, 3])\n"


@pytest.mark.parametrize("padded_by", [None, "table", "module"])
def test_embedding(client, padded_by):
    plain = nn.Embedding(ROWS, WIDTH, padding_idx=padded_by and 2)
    table = table_like(client, plain, padding_idx=2 if padded_by == "table" else None)
    served = shoal.torch.Embedding(table, padding_idx=2 if padded_by == "module" else None)
    ids, other = torch.randint(6, (5, 7)), torch.tensor(3)
    assert_trains_alike(client, plain, served, lambda m: (m(ids).sin() * m(other)).mean())

    before = client.traffic().tensor_bytes_received
    served(torch.tensor([1, 5] * 500))
    assert client.traffic().tensor_bytes_received - before == 2 * WIDTH * 4


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("distinct", [4, ROWS], ids=["pooled here", "pooled on the servers"])
@pytest.mark.parametrize("form", ["matrix", "offsets", "last offset", "twice"])
def test_embedding_bag(client, mode, distinct, form):
    options = {"mode": mode, "padding_idx": 1, "include_last_offset": form == "last offset"}
    plain = nn.EmbeddingBag(ROWS, WIDTH, **options)
    served = shoal.torch.EmbeddingBag(table_like(client, plain), **options)
    ids = torch.randint(distinct, (4, 30))
    ids[2], ids[0, :5] = 1, 1
    offsets = {"offsets": [0, 0, 45, 119], "last offset": [0, 7, 7, 120]}.get(form)
    arguments = (ids.flatten(), torch.tensor(offsets)) if offsets else (ids, None)
    weights = torch.rand(arguments[0].shape) if mode == "sum" else None

    def loss_of(module):
        loss = module(*arguments, weights).relu_().sin().mean()
        if form == "twice":
            loss = loss + module(ids.flip(1)[:2]).cos().mean() + module(ids[3:, :1]).sum()
        return loss

    before = client.traffic().tensor_bytes_received
    served(*arguments)
    assert client.traffic().tensor_bytes_received - before <= 2 * 4 * WIDTH * 4
    assert_trains_alike(client, plain, served, loss_of)


def test_per_sample_weights_get_a_gradient(client):
    plain = nn.EmbeddingBag(ROWS, WIDTH, mode="sum")
    served = shoal.torch.EmbeddingBag(table_like(client, plain), "sum")
    ids, weights = torch.randint(ROWS, (2, 50)), torch.rand(2, 50, requires_grad=True)
    found = [torch.autograd.grad(m(ids, None, weights).sum(), weights)[0] for m in (plain, served)]
    assert_close(*found, 1e-5)


def test_unseen_keys_read_as_zeros_in_evaluation(client):
    served = shoal.torch.Embedding(client.create_table("t", WIDTH, SGD))
    optimizer = shoal.torch.Optimizer(client, served)
    served(torch.tensor([0, -(2**63)])).sum().backward()
    optimizer.step()
    rows = copy.deepcopy(served).eval()(torch.tensor([0, -(2**63), 9]))
    assert rows.abs().sum(1).gt(0).tolist() == [True, True, False]
    assert len(served.table) == 2


def test_the_optimizer_follows_adam_with_clipping_accumulation_and_a_scheduler(cluster, client):
    plain = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    plain[0].bias.requires_grad_(False)
    plain.unused = nn.Parameter(torch.ones(2))
    served = copy.deepcopy(plain)
    adamw = {"name": "adamw", "lr": 0.05, "eps": 1e-4}
    ours = shoal.torch.Optimizer(client, served, adamw, clip_norm=0.1, prefix="net.")
    theirs = torch.optim.AdamW(plain.parameters(), lr=0.05, eps=1e-4)
    schedulers = [torch.optim.lr_scheduler.StepLR(one, 2, 0.5) for one in (ours, theirs)]
    for _ in range(6):
        for x in torch.randn(2, 5, 4):
            for model in (plain, served):
                model(x).square().mean().backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
        for stepper in (ours, theirs, *schedulers):
            stepper.step()
        ours.zero_grad()
        theirs.zero_grad()
    for name, value in plain.state_dict().items():
        assert_close(served.state_dict()[name], value, 1e-5, name)
    assert "net.0.bias" not in [handle.name for handle in client.parameters()]

    joiner = copy.deepcopy(plain)
    nn.init.zeros_(joiner[2].weight)
    shoal.torch.Optimizer(cluster.connect(), joiner, adamw, prefix="net.")
    assert torch.equal(joiner[2].weight, served[2].weight)


def test_a_step_with_a_nan_changes_nothing(client):
    model = nn.Sequential(shoal.torch.Embedding(client.create_table("t", 2)), nn.Linear(2, 1))
    optimizer = shoal.torch.Optimizer(client, model, SGD)
    model(torch.tensor([5])).sum().backward()
    before = client.parameter("1.weight").pull()
    model[1].bias.grad[0] = torch.nan
    with pytest.raises(shoal.NonFiniteError, match=r"1\.bias"):
        optimizer.step()
    assert len(client.table("t")) == 0
    assert_close(client.parameter("1.weight").pull(), before, 0)


def test_bad_lookups_are_refused(client):
    bag = shoal.torch.EmbeddingBag(client.create_table("t", 2))
    ids = torch.tensor([1, 2, 3])
    for arguments in [(ids,), (ids, torch.tensor([1])), (ids, torch.tensor([0, 4]))]:
        with pytest.raises(shoal.ShapeError):
            bag(*arguments)
    with pytest.raises(TypeError):
        bag(torch.ones(2, 2))
