"""Trains a workload in PyTorch on a GPU."""

import itertools
import time
import warnings

import torch
from networks import DENSE_FILE
from peer import LOSSES, build, read_batches
from resnet import make_resnet50
from torch import Tensor, nn
from torch.optim import Optimizer
from workloads import Workload


def build_on_gpu(workload: Workload) -> tuple[nn.Module, list[Optimizer]]:
    if workload.name == "resnet50":
        model = make_resnet50()
        model.load_state_dict(torch.load(workload.folder / DENSE_FILE))
        model.to("cuda", memory_format=torch.channels_last)
        return model, [torch.optim.SGD(model.parameters(), workload.lr, fused=True)]
    model = build(workload)[0].cuda()
    if workload.name == "cnn":
        return model, [torch.optim.Adam(model.parameters(), workload.lr, fused=True)]
    return model, [torch.optim.Adagrad(part.parameters(), workload.lr) for part in model.children()]


class Peer:
    """Its batches wait in pinned memory, and it never waits for a loss while it is timed."""

    def __init__(self, workload: Workload, precision: str, compiled: bool) -> None:
        warnings.simplefilter("ignore")
        torch.backends.cudnn.benchmark = True
        torch.sparse.check_sparse_tensor_invariants.disable()
        self.workload, self.precision = workload, precision
        self.model, self.optimizers = build_on_gpu(workload)
        if compiled:
            # The compiler does not take an embedding with sparse gradients.
            getattr(self.model, "mlp", self.model).compile(mode="reduce-overhead")
        batches = read_batches(workload, rank=0, ranks=1)
        self.batches = itertools.cycle([part.pin_memory() for part in batch] for batch in batches)

    def step(self) -> Tensor:
        *inputs, label = (part.cuda(non_blocking=True) for part in next(self.batches))
        with torch.autocast("cuda", torch.bfloat16, enabled=self.precision == "bf16"):
            loss = LOSSES[self.workload.loss](self.model(*inputs), label)
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    def train(self) -> tuple[float, float]:
        """Samples a second and mean loss after the warm-up. A later call trains on from here."""
        torch.backends.cuda.matmul.allow_tf32 = self.precision != "fp32"
        torch.backends.cudnn.allow_tf32 = self.precision != "fp32"
        for _ in range(self.workload.warm_up_steps):
            self.step()
        steps = self.workload.steps - self.workload.warm_up_steps
        torch.cuda.synchronize()
        start = time.perf_counter()
        losses = [self.step() for _ in range(steps)]
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        return steps * self.workload.batch_size / seconds, torch.stack(losses).mean().item()
