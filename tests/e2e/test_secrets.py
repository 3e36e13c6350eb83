"""Where a run's keys lie, and who can reach its agents."""

import json
import stat

import psutil
from harness import ENDLESS, flags


def test_secrets_stay_in_their_own_files_and_agents_on_loopback(start):
    running = start(*flags(agents=4, topology="ring", byz=1, rounds=ENDLESS, eval_every=500))
    running.await_round(1)
    files = sorted(running.folder.glob("agents/*/secrets.json"))
    held = [json.loads(path.read_text()) for path in files]
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 4
    shared = [secret for each in held for secret in each["links"].values()]
    assert all(shared.count(secret) == 2 for secret in shared)
    assert held[0]["links"]["1"] == held[1]["links"]["0"] != held[0]["links"]["3"]
    listening = [c for n in range(4) for c in running.agent(n).net_connections() if c.status == psutil.CONN_LISTEN]
    assert [c.laddr.ip for c in listening] == ["127.0.0.1"] * 4
    visible = " ".join(" ".join([*process.cmdline(), *process.environ().values()]) for process in running.family())
    running.process.terminate()
    assert running.wait() == 130
    assert not any(path.exists() for path in files)
    visible += running.output + "".join(p.read_text("latin-1") for p in running.folder.rglob("*") if p.is_file())
    assert not any(secret in visible for secret in shared + [each["identity"] for each in held])
