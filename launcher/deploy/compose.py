"""`launch compose`: a Compose project for any experiment."""

import json
import os
import shutil
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from byzmesh.core import BadInput
from byzmesh.core.packages import PACKAGES, ROOT
from byzmesh.core.plugins import choose, store, with_options
from byzmesh.data.dataset import Unavailable
from byzmesh.data.datasets.registry import DATASETS
from byzmesh.data.readers.formats import requirements_of
from launcher.api.staging import is_occupied, writing_out
from launcher.config.experiment import INVOCATION, Experiment, ReleasedExperiment
from launcher.config.inputs import choices_of, packages_of, plugins_of, test_file, with_absolute_paths, with_moved_files
from launcher.config.linkspec import values_by_edge
from launcher.config.spelling import FILES, flags_of
from launcher.deploy.hosts import require_zmq
from launcher.planning.draft import draw_plan
from launcher.planning.sites import graph_and_data

TEMPLATES = Path(__file__).with_name("templates")
WORK, EXPORT = "/byzmesh/run", "/byzmesh/runs"
IMAGE = "${COMPOSE_PROJECT_NAME:-byzmesh}-agent"
HEADER = """\
# Written by `launch compose`. Run it with `docker compose up --build`; the result lands in ./runs.
# BYZMESH_DATA names a folder that already holds the data set (start it with / or ./).
"""
KERNELS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NPY_DISABLE_CPU_FEATURES", "ATEN_CPU_CAPABILITY", "MKL_CBWR")
"""These variables choose the CPU kernels, and so the bits. A container gets those that are set on the host."""
_GPU = {"resources": {"reservations": {"devices": [{"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}]}}}


def write_project(experiment: Experiment) -> Path:
    """Check the experiment, and write its Compose project to `out`, which is returned."""
    if experiment.wandb:
        raise BadInput("The containers have no login at Weights & Biases. Leave --wandb out, or use --tensorboard.")
    if experiment.out is None:
        raise BadInput("`launch compose` needs a folder for the project. Add --out DIR.")
    out, experiment = experiment.out.absolute(), with_absolute_paths(experiment)
    if is_occupied(out):
        raise BadInput(f"{out} is not an empty folder. Choose another --out.")
    require_zmq(experiment)
    if isinstance(experiment, ReleasedExperiment):  # the containers get flags, and its rates hang on the data
        experiment = draw_plan(experiment, lambda name, done, total: None, True).given
    lazy = False
    with suppress(Unavailable):  # the setup service will download the data, and check the rest
        lazy = draw_plan(experiment.replace(dataset=experiment.dataset or "mnist"), None, True).plan.data.lazy
    text, inputs = compose_file(experiment, out / "inputs", lazy)
    if missing := [path for path in inputs if not os.access(path, os.R_OK)]:
        raise BadInput(f"Cannot read {missing[0]}. Check the path.")
    if not experiment.dry_run:
        with writing_out("write"):
            _write(out, text, inputs, _required(experiment))
    return out


def compose_file(experiment: Experiment, inputs: Path, lazy: bool = False) -> tuple[str, dict[Path, Path]]:
    """The file's text, and the user's files that have to be copied to `inputs`. All must see `lazy` data."""
    graph, _ = graph_and_data(experiment, None)
    values_by_edge(experiment.link, graph.every_edge)
    settings, copies = _portable(experiment, inputs)
    agents, cuda = sorted(graph.neighbourhoods.graph), experiment.device != "cpu"
    evaluates_on_cuda = (experiment.eval_device or experiment.device) != "cpu"
    run = [f"run:{WORK}", *(f"agent-{n}:{WORK}/agents/{n}" for n in agents)]
    data = f"${{BYZMESH_DATA:-{_escaped(experiment.data_dir or 'data')}}}:/byzmesh/data"
    drawn = [f"{data}:ro"] * lazy
    common = {"image": IMAGE, "init": True, "cap_drop": ["ALL"], "environment": KERNELS}
    later = {**common, "pull_policy": "never", "depends_on": {"setup": {"condition": "service_completed_successfully"}}}
    build_args = {"BASE_IMAGE": "${BASE_IMAGE:-python:3.11-slim}"}
    build_args |= {"TORCH_INDEX": ""} if cuda or evaluates_on_cuda else {}  # the one image serves all
    # Mounted at their path on the host, so that the run's experiment.yaml works there too.
    mount = {"type": "bind", "source": "./inputs", "target": _escaped(inputs), "read_only": True}
    setup = common | {
        "build": {"context": ".", "args": build_args},  # only here: several services that build one tag would race
        "command": ["container", "setup", *map(_escaped, flags_of(settings))],
        "environment": ["BYZMESH_OFFLINE=${BYZMESH_OFFLINE:-0}", "BYZMESH_MIRROR=${BYZMESH_MIRROR:-}", *KERNELS],
        "volumes": [*run, data, mount] if copies else [*run, data],
    }
    gather = {
        **later,
        "command": ["container", "gather"],
        "user": "root",
        "cap_add": ["CHOWN", "DAC_OVERRIDE", "SETUID"],
        "network_mode": "none",
        "stop_grace_period": "1m",
        "volumes": [*run, f"./runs:{EXPORT}", *drawn],
    } | ({"deploy": _GPU} if evaluates_on_cuda else {})
    agent = {**later, "command": ["agent", "/byzmesh/agent", "--wait", "3600"], "networks": ["mesh"]}
    agent |= {"deploy": _GPU} if cuda else {}
    services = {f"agent-{n}": {**agent, "volumes": [f"agent-{n}:/byzmesh/agent", *drawn]} for n in agents}
    project = {
        "services": {"setup": setup, "gather": gather} | services,
        "networks": {"mesh": {"internal": True}},
        "volumes": {name: {} for name in ("run", "data", *services)},
    }
    return HEADER + yaml.dump(project, Dumper=_Plain, sort_keys=False, default_flow_style=None, width=110), copies


class _Plain(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _portable(experiment: Experiment, inputs: Path) -> tuple[dict[str, Any], dict[Path, Path]]:
    """Files that lay in one folder stay together, since a plug-in may import those beside it."""
    copies, folders = dict[Path, Path](), dict[Path, Path]()

    def copied(key: str, source: Path) -> Path:
        name = f"{key}-{len(folders)}" if inputs / key in folders.values() else key
        return copies.setdefault(source, folders.setdefault(source.parent, inputs / name) / source.name)

    portable = with_moved_files(experiment, lambda key, file: copied(key, Path(file)))
    for file, code in plugins_of(experiment).items():
        for name in store.sources(code) if file.endswith(".py") else ():
            copied("code", Path(file).with_name(name))
    if experiment.dataset and (tests := test_file(experiment.dataset)):
        choice = with_options(choose(DATASETS, str(portable.dataset)), test=copied("test", tests))
        portable = portable.model_copy(update={"dataset": str(choice)})
    settings = portable.model_dump(mode="json", exclude_defaults=True, exclude={*INVOCATION, "data_dir", "listen"})
    settings |= {key: copied(key, path) for key in FILES if isinstance(path := getattr(experiment, key), Path)}
    return settings, copies


def _escaped(text: object) -> str:
    return str(text).replace("$", "$$")


def _required(experiment: Experiment) -> list[str]:
    """What the image installs: the dependencies, what reads the data, and the packages that plug-ins come from."""
    required = [line for line in metadata.requires("byzmesh") or () if "extra ==" not in line]
    for key, choice in choices_of(experiment):
        required += requirements_of(choice) if key == "dataset" else []
    required += map("==".join, packages_of(experiment).items())
    return [*dict.fromkeys(required), *["tensorboard"] * experiment.tensorboard]


def _write(out: Path, text: str, inputs: dict[Path, Path], required: list[str]) -> None:
    """The project holds a copy of this very code, so that its containers give the same bits."""
    for name in ("runs", "wheels"):  # Docker would create a missing one, owned by root
        (out / name).mkdir(parents=True)
    for package in PACKAGES:
        shutil.copytree(ROOT / package, out / package, ignore=shutil.ignore_patterns("__pycache__"))
    for source, target in inputs.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(source, target) if source.is_dir() else shutil.copyfile(source, target)
    for path in [out / "inputs", *out.glob("inputs/**/*")] if inputs else []:
        path.chmod(0o755 if path.is_dir() else 0o644)  # the containers' user is not the host's
    shutil.copyfile(TEMPLATES / "Dockerfile", out / "Dockerfile")
    shutil.copyfile(TEMPLATES / "dockerignore", out / ".dockerignore")
    pyproject = (TEMPLATES / "pyproject.toml.in").read_text()
    pyproject = pyproject.format(version=metadata.version("byzmesh"), dependencies=json.dumps(required))
    (out / "pyproject.toml").write_text(pyproject, encoding="utf-8")
    (out / "docker-compose.yml").write_text(text, encoding="utf-8")
