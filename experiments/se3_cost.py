"""Memory and speed of one SE(3) convolution with 1, 2 and 4 frames: the second paper's table, for this layer.

    python -m experiments.se3_cost --baseline "torch-venv/bin/python torch_baseline.py"

The layer has 64 channels and 32 neighbours, and is vmapped over 8 clouds of 1,024 points. The standard convolution
runs the same code as one frame. The baseline is called as `COMMAND se3_conv --batch 8 --frames F [--compile]`.
"""

import argparse
from typing import Any

import jax

from composite_jax.trials.convolution import convolution, convolution_case, stack_cases, with_gradients
from experiments import measuring

BATCH = 8
PUBLISHED = {1: (37.1, 581.4), 2: (76.9, 432.9), 4: (165.2, 255.8)}  # MB and FPS, at unstated sizes on a GPU.


def cost(frames: int, implementation: str = "auto") -> dict[str, Any]:
    """Seconds for the forward pass, and for it with the backward pass; and XLA's temporary memory for each."""
    case = stack_cases(
        [convolution_case(1024, 1024, 32, (frames, frames), (64, 32, 64), seed) for seed in range(BATCH)]
    )
    record = {}
    for task, wrap in {"infer": lambda fn: fn, "train": with_gradients}.items():
        ours, formula = (
            jax.jit(wrap(convolution(name, True))).lower(case).compile() for name in (implementation, "reference")
        )
        record[f"{task}_seconds"] = measuring.first_and_median_seconds(lambda run=ours: run(case), 9)[1]
        record[f"{task}_mb"], record[f"formula_{task}_mb"] = (
            c.memory_analysis().temp_size_in_bytes / 1e6 for c in (ours, formula)
        )
    return record | {"clouds_per_second": BATCH / record["infer_seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", help="the command to compare with")
    parser.add_argument("--implementation", default="auto")
    args = parser.parse_args()
    for frames, (megabytes, fps) in PUBLISHED.items():
        record = cost(frames, args.implementation)
        if args.baseline:
            record = measuring.against(record, args.baseline, "se3_conv", "--batch", BATCH, "--frames", frames)
        measuring.show(
            {"frames": frames, **record, "published_mb": megabytes, "published_fps": fps, **measuring.machine()}
        )


if __name__ == "__main__":
    main()
