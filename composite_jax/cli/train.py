"""The `train` command."""

from ml_collections import ConfigDict

from composite_jax.parallel.cluster import is_leader, joined
from composite_jax.training.train import train


def run(
    config: ConfigDict, workdir: str | None, cluster: str | None, processes: str | None, process: str | None
) -> None:
    with joined(cluster, processes, process):
        finished = train(config, workdir)
    if is_leader():
        print(finished)
