"""Run the CUDA tests, the timings and the learning comparisons. Exit with 1 if any fails."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import torch

from ..device import Device
from .learning import compare_variants, learn_generated_task
from .timing import measure_speedups

STAGES = ("tests", "timing", "learning")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m model.transformer.check", description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--encoder", nargs="+", default=[], help="encoder directories or names")
    parser.add_argument(
        "--data",
        nargs="+",
        default=[],
        type=Path,
        help="files of battleship.benchmarks.transformer_inputs; default: a generated task",
    )
    parser.add_argument("--output", type=Path, help="a file to append each result to, as JSON")
    arguments = parser.parse_args()
    if arguments.data and not arguments.encoder:
        parser.error("--data requires --encoder")
    for path in arguments.data:
        if not path.is_file():
            parser.error(f"--data: {path} is not a file")
    return arguments


def run_stages(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    device = Device.detect()
    yield {
        "torch": torch.__version__,
        "device": str(device),
        "gpu": torch.cuda.get_device_name() if device.type == "cuda" else None,
        "cpu_threads": torch.get_num_threads(),
    }
    if "tests" in arguments.stages and device.type == "cuda":
        # A subprocess, because the tests limit and measure the GPU memory of their process.
        command = [sys.executable, "-m", "unittest", f"{__package__}.cuda_tests"]
        yield {"tests": "cuda", "passed": subprocess.run(command, check=False).returncode == 0}
    if "timing" in arguments.stages:
        yield from measure_speedups(device)
    if "learning" in arguments.stages:
        for path, encoder in product(arguments.data, arguments.encoder):
            yield from compare_variants(encoder, path)
        if not arguments.data:
            yield from map(learn_generated_task, arguments.encoder)


def main() -> None:
    arguments, has_failure = parse_arguments(), False
    torch.manual_seed(0)
    for result in run_stages(arguments):
        has_failure |= not result.get("passed", True)
        print(line := json.dumps(result), flush=True)
        if arguments.output:
            with arguments.output.open("a") as file:
                print(line, file=file)
    sys.exit(has_failure)


if __name__ == "__main__":
    main()
