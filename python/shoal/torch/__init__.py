"""Shoal's servers under a PyTorch training loop, and models for `shoal train`."""

from shoal.torch.embedding import Embedding, EmbeddingBag
from shoal.torch.exporter import export
from shoal.torch.optimizer import Optimizer

__all__ = ["Embedding", "EmbeddingBag", "Optimizer", "export"]
