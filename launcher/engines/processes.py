"""Start a process for each agent or worker, and watch them. The launcher takes no part in a round."""

import importlib
import re
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agent.runtime.journal import write_for
from byzmesh.core import BadInput, quoted
from byzmesh.core.files import DISK_FULL
from byzmesh.core.logs import last_error
from byzmesh.runlog.records import Journals, Plan, ProcessDir, RunFolder
from byzmesh.runlog.records.stalls import StallDetector
from byzmesh.runlog.results.script_summary import disagreement
from launcher.engines import script_child
from launcher.engines.base import Ending, Engine, FirstRounds
from launcher.engines.children import Children, ServerLost, warm_children
from launcher.engines.configs import ConfigBuilder
from launcher.engines.forkserver import INTERRUPTED
from launcher.planning.addresses import check_listenable, reserved
from launcher.planning.resources import cores
from launcher.planning.worker_assignment import homes_of
from launcher.terminal.display import Display

POLL_SECONDS = 0.25
CROWD = 100
"""Above this many agents, their journals are read only once a second."""
STOP_SECONDS = 0.4
SECONDS_PER_AGENT = 0.002
"""What it takes at most to read one journal, or to close it."""
ATTACKER_SECONDS = 2.0
ATTACKERS_SCRIPT_SECONDS = 60.0
"""For what it does after its last step, such as evaluating."""
DYING_SECONDS = 5.0
"""What a process gets to end by itself in a run that fails, so that its own exit code is heard."""
WORKER_SECONDS = 2.0
"""What workers get before they are interrupted. One whose time ran out closes its connections, and then logs why."""
HURRIED_GATHER_SECONDS = 0.8
ASSISTANTS = [f"assist-{n}" for n in range(7)]
"""The reader "gather" evaluates whatever is left. These only spare it work, so they may fail."""
ROUNDS_PER_READER = 6


class ProcessEngine(Engine):
    """One process per agent or worker on this machine, forked from a server that has imported torch."""

    def check(self, plan: Plan, folder: Path | None) -> None:
        check_listenable(plan.settings.listen)
        super().check(plan, folder)

    def run(self, folder: RunFolder, plan: Plan, first_rounds: FirstRounds, display: Display) -> Ending:
        with warm_children() as children:
            return Ending(Supervisor(folder, plan, children, display).run(first_rounds))


class Supervisor:
    """Watches the processes of one run."""

    def __init__(self, folder: RunFolder, plan: Plan, children: Children, display: Display) -> None:
        self._folder, self._plan, self._children, self._display = folder, plan, children, display
        self._journals = Journals(folder, plan)
        self._workers = homes_of(plan)
        workers = {f"worker {rank}": home for rank, home in enumerate(self._workers)}
        self._agents = workers or {str(n): [n] for n in plan.present}
        """By the name of a process, those that it runs."""
        self._process_dirs: list[ProcessDir] = []
        self._names = list(self._agents)
        self._name = {n: name for name, agents in self._agents.items() for n in agents}
        self._grace = STOP_SECONDS + SECONDS_PER_AGENT * max(map(len, self._agents.values()))
        self._attacker_seconds = ATTACKER_SECONDS
        if plan.script:
            self._grace += script_child.STOP_SECONDS
            self._attacker_seconds = ATTACKERS_SCRIPT_SECONDS
        self._problem, self._told = "", set[str]()

    def run(self, first_rounds: FirstRounds) -> str:
        """Train, then gather, and return what went wrong beyond what the journals say, if anything.

        Ctrl-C stops all agents, gathers briefly, and is raised again.
        """
        try:
            self._train(first_rounds)
            self._gather(hurried=False)
        except KeyboardInterrupt:
            with suppress(ServerLost):
                if self._children.stop([*self._names, "follow"], self._grace):
                    self._gather(hurried=True)
            raise
        except ServerLost:
            self._journals.refresh()
            for n in self._plan.present:
                self._mark(n, "killed", "the process that starts the agents died, and they with it")
            from byzmesh.runlog.evaluation.gather import gather

            gather(self._folder.path)
        return self._problem

    def _train(self, first_rounds: FirstRounds) -> None:
        folder, plan = self._folder, self._plan
        with reserved(plan.settings.listen, () if self._workers else plan.present) as endpoints:
            self._process_dirs = ConfigBuilder(plan, first_rounds, endpoints).write(folder, self._workers)
            # Making any optimizer of torch.optim imports this, and so does torch.func. It takes seconds and 120 MB.
            needs_dynamo = plan.uses_torch_optim or bool(plan.script or (plan.privacy and not plan.is_convex))
            imports = ["torch._dynamo"] * (needs_dynamo and plan.settings.device == "cpu")
            if plan.script:
                imports.append("numpy.ma")  # np.unique loads it, when each agent deals the shards
            for name in self._names:
                self._children.start(name, *self._job(name), imports)
            self._children.start("follow", "follow", folder.path, folder.gather_log)
            if self._watch():
                self._stop(self._names, self._grace, patience=self._attacker_seconds + self._grace)
            else:
                self._stop(self._names, DYING_SECONDS + self._grace, patience=WORKER_SECONDS if self._workers else 0.0)
            self._children.stop(["follow"], self._grace)
        self._blame_workers()

    def _job(self, name: str) -> tuple[str, Path, Path]:
        """What this process does, on which path, and where it logs."""
        if self._workers:
            process_dir = self._process_dirs[self._names.index(name)]
            if self._plan.script:
                return "script rank", process_dir.path, self._folder.agent_dir(self._agents[name][0]).log
            return "worker", process_dir.path, process_dir.log
        agent_dir = self._folder.agent_dir(int(name))
        return "script" if self._plan.script else "agent", agent_dir.path, agent_dir.log

    def _watch(self) -> bool:
        """Until no honest agent runs. False if the run has to be cut short."""
        stalls = StallDetector(self._journals)
        while running := [n for n in self._plan.honest if self._is_running(n)]:
            pause = POLL_SECONDS if len(running) <= CROWD else max(1.0, SECONDS_PER_AGENT * len(running) / 4)
            ended = self._children.poll(pause)
            self._journals.refresh()
            self._display.advance(self._folder, self._journals)
            if [n for name, code in ended.items() for n in self._agents.get(name, ()) if self._is_fatal(n, code)]:
                return False
            if self._plan.script and disagreement(self._journals):
                return False
            if stalls.overdue(running):
                self._stop({self._name[n] for n in running}, self._grace)
                for n in running:
                    self._mark(n, "killed", "it made no progress, so the launcher ended it")
                return False
        return True

    def _is_running(self, n: int) -> bool:
        """Someone may have started a dead agent again, with `launch agent`."""
        return self._name[n] in self._children.running or self._journals.statuses[n].state() == "running"

    def _is_fatal(self, n: int, code: int) -> bool:
        """Take note of how an agent's process ended. True if the others should not go on without it."""
        if self._plan.script:
            return self._ends_a_scripts_run(n, code)
        if code == 0:
            return False
        self._note_end(n, code)
        status = self._journals.statuses[n]
        if (error := status.end.get("error")) and error not in self._told:
            self._told.add(error)
            self._display.warn(f"Agent {n} {status.end['status']}: {error.splitlines()[0]}")
        failed = status.end.get("status") == "failed"
        fragile = not self._plan.fault_tolerant or n == self._plan.server
        attacks = n in self._plan.byzantine or n in self._plan.listeners
        return code == DISK_FULL or fragile or (failed and (attacks or not status.ready))

    def _ends_a_scripts_run(self, n: int, code: int) -> bool:
        """A script that fails does. The summary shows the first failure."""
        status = self._journals.statuses[n]
        if status.state() == "finished":
            return False
        self._note_end(n, code)
        return status.end.get("status") in ("failed", None) or not (status.ready and self._plan.fault_tolerant)

    def _stop(self, names: Collection[str], grace: float, patience: float = 0.0) -> None:
        """End these processes after `patience` seconds, and take note of all that die otherwise in the meantime.

        A dying process closes its sockets first, so the news of those that lost it can come before its own.
        """
        before = self._children.running.intersection(self._names)
        self._children.wait(names, patience)
        self._children.stop(before.intersection(names), grace)
        self._journals.refresh()
        for name in before - self._children.running:
            code = self._children.exits[name]
            if code not in (0, INTERRUPTED) and not (code == -signal.SIGKILL and name in self._children.forced):
                for n in self._agents[name]:
                    if code == DISK_FULL or self._journals.statuses[n].state() == "died":
                        self._note_end(n, code)

    def _note_end(self, n: int, code: int) -> None:
        if code == DISK_FULL:
            self._problem = f"The disk is full. Free some space, and use `launch resume {quoted(self._folder.path)}`."
            self._mark(n, "failed", "the disk is full")
        elif code < 0:
            self._mark(n, "killed", f"by {signal.Signals(-code).name}")
        elif code == 0:
            self._mark(n, "failed", "os._exit ended its script before it could leave the others. Use sys.exit")
        else:
            self._mark(n, "failed", f"exit code {code}; see {self._job(self._name[n])[2]}")
        self._journals.statuses[n].journal.refresh()

    def _blame_workers(self) -> None:
        """One that fails between its agents' turns stops them, and none of these has an error to tell."""
        failed = [name for name in self._children.exits if name in self._agents and self._children.exits[name] == 1]
        if not (self._workers and failed) or self._problem:
            return
        self._journals.refresh()
        if any(status.end.get("error") for status in self._journals.statuses.values()):
            return
        errors = {name: last_error(self._job(name)[2]) for name in failed}
        # Those that waited for a worker whose time ran out see only a closed connection, and may end before it.
        timed_out = [name for name, error in errors.items() if re.search("timed out|timeout", error, re.IGNORECASE)]
        if timed_out:
            name = timed_out[0]
            cause = "got no answer from another within the timeout. Raise --round-timeout or --start-timeout, or see"
        else:
            name = failed[0]
            cause = f"met this error: {errors[name].rstrip('.')}. See"
        self._problem = f"The run failed: {name} {cause} {self._job(name)[2]}."

    def _mark(self, n: int, state: str, error: str) -> None:
        """Close the journal of an agent that could not."""
        with suppress(BadInput, OSError):
            write_for(self._journals, "end", {n: {"status": state, "error": error}}, wait=0.2, unless_ended=True)

    def _gather(self, hurried: bool) -> None:
        deadline = time.monotonic() + HURRIED_GATHER_SECONDS
        if "gather" not in self._children.running:
            self._children.start("gather", "gather", self._folder.path, self._folder.gather_log)
        if not hurried:
            self._start_assistants()
        if self._display.report:
            importlib.import_module("byzmesh.runlog.reports.run_page")  # matplotlib loads while another core evaluates
        while "gather" in self._children.running and not (hurried and time.monotonic() > deadline):
            self._children.poll(0.05)
            self._display.advance(self._folder, self._journals)
        if readers := self._children.running & {"gather", *ASSISTANTS}:
            self._children.stop(readers, 0.1)
        if not hurried and self._children.exits["gather"]:
            self._problem = self._problem or f"Evaluating failed: see {self._folder.gather_log}."

    def _start_assistants(self) -> None:
        """The cores are free now, and a reader that yielded to the agents may have left many rounds."""
        settings = self._plan.settings
        # Diagnostics and a GPU's context take hundreds of megabytes in every reader.
        if not self._plan.evaluates_lightly or settings.diagnostics or settings.eval_device != "cpu":
            return
        self._journals.refresh()
        left = self._journals.evaluable().keys() - self._folder.gathered.rounds()
        readers = max(1, min(cores(), len(left) // ROUNDS_PER_READER))
        for name in ASSISTANTS[: readers - 1]:
            self._children.start(name, "assist", self._folder.path, self._folder.gather_log)
