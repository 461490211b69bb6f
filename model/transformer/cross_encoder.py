"""Ditto's model: an encoder over both records, and a linear layer on [CLS]."""

import os
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from .datatypes import TextPairs, TransformerError
from .device import Device
from .tokenization import Tensors, TokenizedPairs

_HEAD_FILENAME = "head.safetensors"


class CrossEncoder:
    def __init__(self, encoder: Any, tokenizer: Any, device: Device) -> None:
        self.device, self.tokenizer = device, tokenizer
        self.vector_size: int = encoder.config.hidden_size
        head = torch.nn.Linear(self.vector_size, 1)
        self.network = torch.nn.ModuleDict({"encoder": encoder, "head": head}).to(device.type)

    @classmethod
    def from_pretrained(cls, name: str, max_length: int | None = None) -> Self:
        """Load the encoder `name` and add a randomly initialized head."""
        # By default, transformers downloads kernels from the hub on CUDA and runs them.
        os.environ["USE_HUB_KERNELS"] = "NO"
        try:
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            encoder = AutoModel.from_pretrained(
                name,
                use_safetensors=True,
                trust_remote_code=False,
                dtype=torch.float32,
                # Overrides config.json, which can name a hub kernel despite USE_HUB_KERNELS.
                attn_implementation=None,
            )
        except (OSError, ValueError) as error:
            raise TransformerError(
                "The encoder could not be loaded. It needs safetensors weights and a tokenizer, "
                "and must not require remote code."
            ) from error
        max_positions = getattr(encoder.config, "max_position_embeddings", None)
        limits = (max_length, max_positions, tokenizer.model_max_length)
        tokenizer.model_max_length = min(filter(None, limits))
        return cls(encoder, tokenizer, Device.detect())

    @classmethod
    def load(cls, directory: Path) -> Self:
        model = cls.from_pretrained(str(directory))
        model.network.head.load_state_dict(load_file(directory / _HEAD_FILENAME))
        return model

    def save(self, directory: Path) -> None:
        self.network.encoder.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)
        save_file(self.network.head.state_dict(), directory / _HEAD_FILENAME)

    def tokenize_pairs(self, pairs: TextPairs) -> TokenizedPairs:
        return TokenizedPairs(self.tokenizer, pairs)

    def forward(self, inputs: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the log-odds and the [CLS] vectors of `inputs`, which are on the device."""
        vectors = self.network.encoder(**inputs).last_hidden_state[:, 0].float()
        head = self.network.head
        # Autocast would run a matrix product in 16 bits, and round the log-odds to three digits.
        return (vectors * head.weight).sum(dim=1) + head.bias, vectors
