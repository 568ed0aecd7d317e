"""What a train command will do: its settings, data and splits, which are those of the run that it resumes, if any."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from composite_jax.config import chosen_settings, flatten, make_config
from composite_jax.data.dataset import Dataset, Role
from composite_jax.data.fingerprint import FINGERPRINT
from composite_jax.data.info import DataInfo
from composite_jax.data.loading import DataRequest, data_stamp, load_dataset
from composite_jax.data.memory import StoredMemory, earlier_roles, recall_roles, remember
from composite_jax.data.resolution import FEWEST, needed_points
from composite_jax.data.splits import Shares, make_roles, report_copies
from composite_jax.errors import InputError
from composite_jax.evaluation.recall import OwnData
from composite_jax.log import logger
from composite_jax.parallel import cluster
from composite_jax.runs.reader import read_memory, read_record_if_any
from composite_jax.runs.record import RunRecord
from composite_jax.runs.resuming import another_run, resumed_settings
from composite_jax.runs.writer import check_workdir
from composite_jax.training.pretrained import learnt_up_axis


class Plan(NamedTuple):
    """The same on every process.

    Attributes:
        config: the settings to train with.
        chosen: those of them that the user set.
        info: what the run knows of its data.
        roles: the `Role` of each of the data set's shapes.
        memory: what the run will remember of them.
        resumes: whether the run exists already.
    """

    config: ConfigDict
    chosen: list[str]
    info: DataInfo
    dataset: Dataset
    roles: np.ndarray
    memory: StoredMemory
    resumes: bool

    def record(self) -> RunRecord:
        settings = flatten(self.config)
        if settings["data.path"]:
            settings["data.path"] = str(Path(settings["data.path"]).expanduser().resolve())
        return RunRecord(settings, self.chosen, dataclasses.asdict(self.info))


def make_plan(config: ConfigDict, workdir: str) -> Plan:
    """Loads the data, and refuses a `workdir` that holds another run or the user's own files."""
    chosen, earlier = chosen_settings(config), _earlier_record(workdir)
    if earlier:
        config = make_config(resumed_settings(workdir, earlier, flatten(config), chosen))
    request, shares = DataRequest.from_settings(config.data), Shares.from_settings(config.data)
    if earlier:
        info = DataInfo(**earlier.data)
        dataset = _load_everywhere(request.as_in(info))
        stored = _shared_memory(lambda: read_memory(workdir))
        roles = recall_roles(dataset, info.digest, stored, shares)
        if roles is None:
            raise another_run(workdir, f"the shapes at data.path={request.path!r} are not the ones it began with")
        info = dataclasses.replace(info, digest=dataset.info.digest)  # Earlier formats had another kind.
        memory = stored or remember(dataset, roles)._asdict()
    else:
        dataset, inherited = _load_everywhere(request), _inherited_memory(config.train.start_from)
        roles = make_roles(dataset, shares, earlier_roles(dataset, inherited) if inherited else None)
        if not config.data.points:
            points = needed_points(dataset.select(roles == Role.TRAIN))
            config = make_config(flatten(config) | {"data.points": points})
            if points > FEWEST:
                logger.info(f"The segments are fine, so the network will see {points:,} points of each shape.")
                denser = dataclasses.replace(request.preprocessor, count=max(2 * points, config.data.kept_points))
                dataset = _load_everywhere(request._replace(preprocessor=denser))
                roles = make_roles(dataset, shares, earlier_roles(dataset, inherited) if inherited else None)
        if config.model.regular_up_axis == "auto":
            axis = cluster.from_leader(lambda: learnt_up_axis(config.model.regular_weights, config.train.start_from))
            config = make_config(flatten(config) | {"model.regular_up_axis": axis})
        _check_new_run(workdir, request.path, dataset, roles)
        info = dataclasses.replace(dataset.info, scalar_scales=dataset.select(roles == Role.TRAIN).scalar_scales())
        memory = remember(dataset, roles, inherited)._asdict()
    report_copies(dataset, roles)
    return Plan(config, chosen, info, dataset, roles, memory, earlier is not None)


def _inherited_memory(workdir: str) -> StoredMemory | None:
    """Returns that of the run to start from, if there is one."""
    if not workdir:
        return None

    def read() -> StoredMemory | None:
        record = read_record_if_any(workdir)
        if record is None:
            raise InputError(f"There is no run in {workdir} to start from.")
        return OwnData.of_run(workdir, make_config(record.settings).data, DataInfo(**record.data)).memory()

    if (memory := _shared_memory(read)) is None:
        logger.warning(f"{workdir} does not remember its training shapes, so some may be among the new test shapes.")
    return memory


def _shared_memory(read: Callable[[], StoredMemory | None]) -> StoredMemory | None:
    """Reads on the leader. Records cannot travel between processes, so the fingerprints go as bytes."""

    def packed() -> StoredMemory | None:
        memory = read()
        return memory and memory | {"fingerprints": memory["fingerprints"].view(np.uint8)}

    memory = cluster.from_leader(packed)
    return memory and memory | {"fingerprints": memory["fingerprints"].view(FINGERPRINT)}


def _earlier_record(workdir: str) -> RunRecord | None:
    def as_text() -> str | None:
        check_workdir(Path(workdir), workdir)
        record = read_record_if_any(workdir)
        return record and json.dumps(dataclasses.asdict(record))  # type: ignore[return-value]

    text = cluster.from_leader(as_text)
    if text is None:
        return None
    fields = json.loads(text)
    return RunRecord(**fields | {"settings": flatten(fields["settings"])})


def _load_everywhere(request: DataRequest) -> Dataset:
    """Loads on the leader first, so that the others find the cache ready if they share it."""
    if jax.process_count() == 1:
        return load_dataset(request)
    load = functools.cache(lambda: load_dataset(request))
    digest, stamp = cluster.from_leader(lambda: [load().info.digest, data_stamp(request)])
    dataset = load() if cluster.is_leader() else load_dataset(request, stamp)
    if dataset.info.digest != digest:
        raise InputError(f"{request.path} holds other shapes here than on the machine of process 0.")
    return dataset


def _check_new_run(workdir: str, path: str, dataset: Dataset, roles: np.ndarray) -> None:
    if Role.TRAIN not in roles:
        raise InputError(f"{path} has no usable training shapes.")
    usable = set(dataset.categories.tolist())
    if lost := next((entry for entry in dataset.skipped if entry.label not in usable), None):
        name = dataset.info.class_names[lost.label]
        raise InputError(f"No shape of the class {name!r} is usable. Mend them, or take the class out. {lost.reason}")
    folder, data = Path(workdir).resolve(), Path(path).expanduser().resolve()
    # Run folders are never read as data, so these shapes would vanish from it.
    if not data.is_relative_to(folder) and any(name.startswith(f"{folder}{os.sep}") for name in dataset.names):
        raise InputError(f"{workdir} holds shapes of the data set. Use a new --workdir.")
