"""Copies of the data for agents and evaluators that run in other processes."""

import shutil

from byzmesh.core.plugins import store
from byzmesh.data.dataset import Dataset
from byzmesh.data.datasets.loading import save_samples
from byzmesh.runlog.records import Plan, RunFolder


def write_shards(folder: RunFolder, plan: Plan, dataset: Dataset | None) -> None:
    """Give each agent its shard and its plug-ins, and save the test and validation sets for evaluation."""
    drawing = [plan.data.choice.code] if plan.data.lazy else []
    codes = plan.shareable([*(each.code for each in plan.run_by_agents), *drawing])
    if dataset is None:  # a script has its own
        for n in plan.present:
            folder.agent_dir(n).shard.mkdir(mode=0o700, parents=True, exist_ok=True)
            store.publish(codes, folder.agent_dir(n).shard)
        return
    shards = folder.read_shards()
    save_samples(dataset.test, folder.test_set)
    save_samples(dataset.train[folder.read_held_out()], folder.validation_set)
    for n in plan.present:
        save_samples(dataset.train[shards[n]], folder.agent_dir(n).shard)
        store.publish(codes, folder.agent_dir(n).shard)
        if plan.settings.init is not None:
            shutil.copyfile(folder.start, folder.agent_dir(n).start)
