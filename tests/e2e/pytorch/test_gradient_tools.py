"""PyTorch's tools for gradients and weights act on a served model as on a plain one, or raise."""

import copy

import pytest
import torch
from harness import assert_close
from torch import nn

import shoal
import shoal.torch

SGD = {"name": "sgd", "lr": 0.5}


class Model(nn.Module):
    """Looks up one table as rows and as bags."""

    def __init__(self, lookups="both"):
        super().__init__()
        torch.manual_seed(0)
        self.rows = nn.Embedding(300, 16, padding_idx=1)
        self.bags = nn.EmbeddingBag(300, 16, padding_idx=1)
        self.bags.weight = self.rows.weight
        self.out = nn.Linear(16, 1)
        self.lookups = lookups

    def forward(self, ids):
        rows = self.rows(ids[:, :3]).sum(1) if self.lookups != "bags" else 0
        bags = self.bags(ids) if self.lookups != "rows" else 0
        return self.out(rows + bags)


def serve(client, plain):
    value = plain.rows.weight.detach().numpy()
    table = client.create_table("t", value=value, optimizer=SGD, padding_idx=1)
    served = copy.deepcopy(plain)
    served.rows, served.bags = shoal.torch.Embedding(table), shoal.torch.EmbeddingBag(table)
    return served


def batch(seed):
    ids = torch.randint(300, (3, 60), generator=torch.Generator().manual_seed(seed))
    ids[0, 0], ids[1:, 0] = 1, 7
    return ids


def discard(model, optimizer, loss, set_to_none=True):
    loss(1).backward()
    model.zero_grad(set_to_none)
    loss(2).backward()
    optimizer.step()
    model.zero_grad(set_to_none)
    optimizer.step()


def discard_in_place(model, optimizer, loss):
    discard(model, optimizer, loss, set_to_none=False)


def never_discard(model, optimizer, loss):
    for seed in range(3):
        loss(seed).backward()
        optimizer.step()


def freeze_and_thaw(model, optimizer, loss):
    for seed, is_trained in enumerate([False, True, False]):
        model.rows.requires_grad_(is_trained)
        optimizer.zero_grad()
        loss(seed).backward()
        optimizer.step()


def clip_norm(model, optimizer, loss):
    for seed, norm_type in enumerate([2, 1, "inf"]):
        (1000 * loss(seed)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1, norm_type)
        loss(9).backward()
        optimizer.step()
        optimizer.zero_grad()


def clip_value(model, optimizer, loss):
    (1000 * loss(0)).backward()
    nn.utils.clip_grad_value_(model.parameters(), 0.1)
    optimizer.step()


def scale(model, optimizer, loss):
    scaler = torch.amp.GradScaler("cpu")
    for seed, factor in enumerate([1, torch.inf, 1]):
        optimizer.zero_grad()
        scaler.scale(loss(seed) * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 2**15


@pytest.mark.parametrize("lookups", ["rows", "bags", "both"])
@pytest.mark.parametrize(
    "train",
    [discard, discard_in_place, never_discard, freeze_and_thaw, clip_norm, clip_value, scale],
)
def test_a_table_trains_like_an_embedding(client, train, lookups):
    plain = Model(lookups)
    served = serve(client, plain)
    train(plain, torch.optim.SGD(plain.parameters(), 0.5), lambda i: plain(batch(i)).sin().mean())
    optimizer = shoal.torch.Optimizer(client, served, SGD)
    train(served, optimizer, lambda i: served(batch(i)).sin().mean())
    assert_close(client.table("t").pull(), plain.rows.weight.detach().numpy(), 1e-4)
    assert_close(served.out.weight.detach(), plain.out.weight.detach(), 1e-4)


def test_an_untouched_gradient_of_bags_travels_pooled(client):
    bags = serve(client, Model()).bags
    optimizer = shoal.torch.Optimizer(client, bags)
    (bags(batch(0)) + bags(batch(1))).sum().backward()
    before = client.traffic().tensor_bytes_sent
    optimizer.step()
    assert client.traffic().tensor_bytes_sent - before <= 2 * 6 * 16 * 4


def test_a_lookup_of_nothing_but_padding_changes_nothing(client):
    plain = Model()
    served = serve(client, plain)
    optimizer = shoal.torch.Optimizer(client, served, SGD)
    served(torch.ones(2, 5, dtype=torch.long)).sum().backward()
    nn.utils.clip_grad_norm_(served.parameters(), 1)
    optimizer.step()
    assert_close(client.table("t").pull(), plain.rows.weight.detach().numpy(), 0)


def test_the_entry_of_a_table_is_neither_stored_nor_usable(client):
    served = serve(client, Model())
    shoal.torch.Optimizer(client, served)
    served(batch(0)).sum().backward()
    assert list(served.state_dict()) == ["out.weight", "out.bias"]
    served.load_state_dict(served.state_dict())
    assert [handle.name for handle in client.parameters()] == ["t", "out.weight", "out.bias"]
    for model in (served, copy.deepcopy(served)):
        with pytest.raises(shoal.InvalidArgumentError, match="has no values"):
            sum(value.square().sum() for value in model.parameters()).backward()


def test_a_half_frozen_table_is_refused(client):
    served = serve(client, Model())
    served.bags.requires_grad_(False)
    with pytest.raises(shoal.InvalidArgumentError, match="freeze all"):
        shoal.torch.Optimizer(client, served)


def test_a_frozen_table_is_exported_like_a_frozen_embedding(client, tmp_path):
    plain = nn.Sequential(nn.Embedding(5, 2), nn.Linear(2, 1))
    table = client.create_table("t", value=plain[0].weight.detach().numpy())
    served = nn.Sequential(shoal.torch.Embedding(table), plain[1])
    files = []
    for model in (plain, served):
        model[0].requires_grad_(False)
        files.append(shoal.torch.export(model, torch.tensor([1, 2]), tmp_path / "m").read_bytes())
    assert files[0] == files[1]


def test_two_models_cannot_share_names(client):
    first, second = nn.Linear(2, 1), nn.Linear(2, 1)
    before = second.weight.detach().clone()
    for _ in range(2):
        shoal.torch.Optimizer(client, first)
    with pytest.raises(shoal.InvalidArgumentError, match=r"'weight'.*prefix="):
        shoal.torch.Optimizer(client, second)
    shoal.torch.Optimizer(client, second, prefix="second.")
    assert torch.equal(second.weight, before)

    shoal.torch.Optimizer(client, nn.Linear(2, 1), prefix="dropped.")
    shoal.torch.Optimizer(client, nn.Linear(2, 1), prefix="dropped.")


@pytest.mark.parametrize("through", ["load_state_dict", "data"])
def test_a_step_never_overwrites_changed_weights(client, through):
    model = nn.Linear(2, 1, bias=False)
    optimizer = shoal.torch.Optimizer(client, model, SGD)
    handle = client.parameter("weight")
    if through == "data":
        model.weight.data.fill_(50)
    else:
        model.load_state_dict({"weight": torch.full((1, 2), 50.0)})
    model(torch.ones(2)).backward()
    with pytest.raises(shoal.InvalidArgumentError, match="'weight' was changed"):
        optimizer.step()
    assert (handle.version, model.weight.tolist()) == (0, [[50, 50]])

    handle.set_buffer("value", model.weight.detach().numpy())
    handle.set_value_updated()
    optimizer.step()
    assert model.weight.tolist() == [[49.5, 49.5]]
    model.weight.data.zero_()
    optimizer.pull()
    optimizer.step()
    assert model.weight.tolist() == [[49, 49]]


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_an_optimizer_of_pytorch_cannot_pretend_to_train_a_table(client, optimizer):
    rows = serve(client, Model()).rows
    stepper = optimizer(rows.parameters(), lr=0.5)
    rows(batch(0)).sum().backward()
    with pytest.raises(RuntimeError):
        stepper.step()
