"""One record per epoch, in `metrics.jsonl` and for TensorBoard."""

import json
from pathlib import Path

from composite_jax.runs import layout
from composite_jax.storage.paths import flush_to_disk, replace_text


def read_metrics(folder: Path) -> list[dict[str, float]]:
    return [json.loads(line) for line in (folder / layout.METRICS).read_bytes().splitlines()]


class MetricWriter:
    """Appends to a run's records, after dropping those that lie beyond the checkpoint at `step`."""

    def __init__(self, workdir: Path, step: int) -> None:
        from tensorboardX import SummaryWriter

        self._path = workdir / layout.METRICS
        lines = self._path.read_text(encoding="utf-8").splitlines(keepends=True) if self._path.exists() else []
        whole = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        replace_text(self._path, "".join(whole))
        self._board = SummaryWriter(str(workdir / layout.TENSORBOARD), purge_step=step + 1)

    def __enter__(self) -> MetricWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self._board.close()

    def write(self, record: dict[str, float]) -> None:
        with self._path.open("ab") as file:
            file.write(f"{json.dumps(record)}\n".encode())
            flush_to_disk(file)
        for name, value in record.items():
            if name != "step":
                self._board.add_scalar(name, value, record["step"])
        self._board.flush()
