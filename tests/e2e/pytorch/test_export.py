"""shoal.torch.export, judged by what `shoal train` makes of its files."""

import copy
import resource

import make_models
import numpy as np
import onnx
import oracle
import pytest
import torch
from harness import assert_close, run_onnxruntime, write_csv
from torch import nn
from torch.nn import functional

import shoal
import shoal.torch

ROWS, BATCH, STEPS = 96, 16, 12


class Tricky(nn.Module):
    """Has everything that PyTorch's own exports merge, fold, rename or lose."""

    def __init__(self, mode="mean"):
        super().__init__()
        self.ids = nn.Embedding(20, 4, padding_idx=3)
        self.bag = nn.EmbeddingBag(30, 4, mode=mode, padding_idx=0)
        self.norms = nn.Sequential(nn.LayerNorm(13), nn.Linear(13, 13), nn.LayerNorm(13))
        self.batch_norm = nn.BatchNorm1d(13)
        self.frozen = nn.Linear(13, 6).requires_grad_(False)
        self.twice = nn.Linear(6, 6, bias=False)
        self.alias = self.twice
        self.out = nn.Linear(6, 1)
        self.scale = nn.Parameter(torch.tensor(0.5))
        self.register_buffer("shift", torch.linspace(-1, 1, 5))

    def forward(self, x, item, history):
        parts = torch.cat([x + self.shift, self.ids(item), self.bag(history)], 1)
        hidden = self.frozen(self.batch_norm(self.norms(parts)))
        return self.out(self.alias(self.twice(hidden).tanh())).squeeze(1) * self.scale


def tricky_data():
    generator = torch.Generator().manual_seed(0)
    history = torch.randint(-10, 30, (ROWS, 3), generator=generator).clamp(min=0)
    history[1] = 0
    inputs = {
        "x": torch.randn(ROWS, 5, generator=generator),
        "item": torch.randint(20, (ROWS,), generator=generator),
        "history": history,
    }
    return inputs, torch.randn(ROWS, generator=generator)


def job(data, **changes):
    train = {"loss": "mse", "optimizer": {"name": "sgd", "lr": 0.05}, "batch_size": BATCH}
    return {
        "model": {"path": "model.onnx"},
        "data": {"train": data, "label": "label", "shuffle": False} | changes,
        "train": train | {"steps": STEPS},
        "cluster": {"workers": 1, "servers": 2, "threads": 1},
    }


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_an_export_trains_to_the_weights_of_pytorch(command, tmp_path, mode):
    torch.manual_seed(0)
    model = Tricky(mode).eval()
    inputs, label = tricky_data()
    before = copy.deepcopy(model.state_dict())
    shoal.torch.export(model, [value[:1] for value in inputs.values()], tmp_path / "model.onnx")
    assert not model.training
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert command.inspect("model.onnx")["warnings"] == []

    np.savez(tmp_path / "data.npz", label=label, **inputs)
    trained = command.weights(command.train(job("data.npz")))

    optimizer = torch.optim.SGD(model.train().parameters(), lr=0.05)
    for step in range(STEPS):
        rows = slice(step * BATCH % ROWS, step * BATCH % ROWS + BATCH)
        optimizer.zero_grad()
        functional.mse_loss(model(*(v[rows] for v in inputs.values())), label[rows]).backward()
        optimizer.step()
    expected = dict(model.named_parameters()) | dict(model.named_buffers())
    del expected["batch_norm.num_batches_tracked"]
    assert trained.keys() == expected.keys()
    for name, value in expected.items():
        assert_close(trained[name], value.detach().numpy(), 2e-5, name)


@pytest.mark.parametrize("make", make_models.CASES)
def test_every_fixture_network_trains_from_an_export(command, tmp_path, make):
    torch.manual_seed(0)
    case = make()
    examples = case.inputs(next(case.batches()))
    shoal.torch.export(case.model, examples, tmp_path / "model.onnx", output_names=case.outputs)
    np.savez(tmp_path / "data.npz", **case.data)
    case.frozen = ()  # The file says so.
    (tmp_path / "job.toml").write_text(make_models.job_file(case, "model.onnx"))
    command("train", "job.toml", "--output", "run", "--workers", 1)
    oracle.train(case)
    trained = command.weights("run")
    for name, value in case.model.named_parameters():
        assert_close(trained[name], value.detach().numpy(), 1e-4, name)


def test_names_come_from_dicts_and_the_batch_is_free(tmp_path):
    class TwoHeads(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 2)

        def forward(self, *, a, b):
            return {"left": self.linear(a).view(a.size(0), 2, 1), "right": self.linear(b)}

    model, one = TwoHeads(), torch.ones(1, 3)
    path = shoal.torch.export(model, {"b": one, "a": one}, tmp_path / "model.onnx")
    inputs = {"a": torch.randn(5, 3), "b": torch.randn(5, 3)}
    results = run_onnxruntime(path, {name: value.numpy() for name, value in inputs.items()})
    for name, value in model(**inputs).items():
        assert_close(results[name], value.detach().numpy(), 1e-6)


def test_dropout_is_kept_and_detach_is_reported(tmp_path):
    class Detaching(nn.Linear):
        def forward(self, x):
            return functional.dropout(super().forward(x), 0.5, self.training).detach()

    with pytest.warns(UserWarning, match="detach"):
        path = shoal.torch.export(Detaching(2, 2).eval(), torch.ones(2, 2), tmp_path / "m.onnx")
    assert "Dropout" in [node.op_type for node in onnx.load(path).graph.node]


def test_a_huge_table_is_not_materialised(command, tmp_path):
    def model(rows):
        return nn.Sequential(nn.Embedding(rows, 8, device="meta"), nn.Linear(8, 1), nn.Flatten(0))

    peak_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    path = shoal.torch.export(model(10**10), torch.tensor([10**9, 5]), tmp_path / "huge.onnx")
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_kib < 500_000
    assert [file.name for file in tmp_path.iterdir()] == ["huge.onnx"]
    assert path.stat().st_size < 10_000

    shoal.torch.export(model(5000), torch.tensor([1, 5]), tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", input=np.arange(4900, 5000), label=np.ones(100, np.float32))
    table = command.weights(command.train(job("data.npz")))["0.weight"]
    assert table.shape == (5000, 8)
    assert table.std() == pytest.approx(1, abs=0.05)


def test_large_weights_go_beside_the_file(tmp_path):
    model = nn.Embedding(2_200_000, 8)
    path = shoal.torch.export(model, torch.tensor([0, 1]), tmp_path / "model.onnx")
    assert path.stat().st_size < 1000
    ids = np.array([0, 1_000_001, 2_199_999])
    expected = model.weight.detach().numpy()[ids]
    assert_close(run_onnxruntime(path, {"input": ids})["output"], expected, 0)


def test_tables_on_the_servers(command, cluster, client, tmp_path):
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            init = {"name": "normal", "mean": 2, "std": 0.25}
            self.users = shoal.torch.Embedding(client.create_table("users", 4, init=init))
            self.tags = shoal.torch.EmbeddingBag(client.create_table("tags", value=rows), "sum")

        def forward(self, user, tags):
            return (self.users(user) * self.tags(tags)).sum(1)

    rows = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32) / 10
    example = torch.tensor([-(2**62), 2**62]), torch.tensor([[1, 2], [3, 8]])
    path = shoal.torch.export(Both(), example, tmp_path / "model.onnx")
    cluster.close()
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    assert_close(stored["tags.weight"], rows, 0)
    assert_close([stored["users.weight"].mean(), stored["users.weight"].std()], [2, 0.25], 1e-6)

    users = [f"u{i}" for i in range(100)]
    write_csv(tmp_path / "data.csv", user=users, a=[1] * 100, b=[2] * 100, label=[0.5] * 100)
    inputs = {"user": {"columns": ["user"], "transform": "hash"}, "tags": {"columns": ["a", "b"]}}
    trained = command.weights(command.train(job("data.csv", inputs=inputs)))
    assert np.count_nonzero(trained["users.weight.keys"]) == 100


def test_what_cannot_be_exported_is_refused_and_leaves_no_file(tmp_path):
    ids, path = torch.tensor([1, 2]), tmp_path / "model.onnx"
    for module, inputs, mention in [
        (nn.EmbeddingBag(5, 2, mode="max"), (ids, torch.tensor([0])), "2-D"),
        (nn.Embedding(5, 2, max_norm=1), ids, "max_norm"),
        (nn.Linear(2, 2, device="meta"), torch.ones(1, 2), "meta"),
        (nn.Linear(2, 2), [1.0, 2.0], "example_inputs"),
    ]:
        with pytest.raises(shoal.InvalidArgumentError, match=mention):
            shoal.torch.export(module, inputs, path)
    assert list(tmp_path.iterdir()) == []
