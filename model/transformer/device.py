"""Device and precision selection, and recovery from out-of-memory errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from .datatypes import TransformerError
from .tokenization import Tensors

# Only CUDA has a dedicated exception type.
_OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory")
# cuDNN attention is excluded because it compiles an execution plan for each new shape.
_ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Device:
    type: str
    precision: torch.dtype

    @classmethod
    def detect(cls) -> Self:
        if torch.cuda.is_available():
            has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls("cuda", torch.bfloat16 if has_bfloat16 else torch.float16)
        if torch.backends.mps.is_available():
            return cls("mps", torch.float32)
        # Emulated bfloat16 is slower than float32.
        has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        return cls("cpu", torch.bfloat16 if has_bfloat16 else torch.float32)

    def __str__(self) -> str:
        return f"{self.type}, {str(self.precision).removeprefix('torch.')}"

    def transfer_tensors(self, tensors: Tensors) -> Tensors:
        """Asynchronous on CUDA only: MPS would read the source after it has been freed."""
        return {
            name: tensor.to(self.type, non_blocking=self.type == "cuda")
            for name, tensor in tensors.items()
        }

    @contextmanager
    def use_mixed_precision(self, cache_weights: bool = True) -> Iterator[None]:
        is_enabled = self.precision != torch.float32
        with (
            torch.autocast(self.type, self.precision, is_enabled, cache_enabled=cache_weights),
            sdpa_kernel(_ATTENTION_BACKENDS),
        ):
            yield

    def create_loss_scaler(self) -> Any:
        """Prevents gradient underflow in float16, and is a no-op in other precisions."""
        return torch.amp.GradScaler(self.type, enabled=self.precision == torch.float16)


class MemoryBudget:
    """The size of one forward pass. Each out-of-memory error halves it permanently."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run_with_retries[T](self, function: Callable[[int], T]) -> T:
        """Call `function(size)`, and retry until it fits in memory."""
        while True:
            try:
                return function(self.size)
            except RuntimeError as error:
                if not any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES):
                    raise
            # Leaving the except block releases the traceback and the tensors that it references.
            if self.size == 1:
                raise TransformerError("A single pair does not fit in memory. Lower max_length.")
            self.size //= 2
