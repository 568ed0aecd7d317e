"""The `train` command."""

from ml_collections import ConfigDict

from composite_jax.parallel.cluster import is_leader, joined
from composite_jax.training.train import train


def run(
    config: ConfigDict,
    workdir: str | None,
    start_from: str | None,
    cluster: str | None,
    processes: str | None,
    process: str | None,
) -> None:
    with joined(cluster, processes, process):
        finished = train(config, workdir, start_from=start_from)
    if is_leader():
        print(finished)
