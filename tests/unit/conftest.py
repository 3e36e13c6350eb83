import os
import subprocess

import pytest

from launcher.engines.children import Children


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    """This folder is the quick one."""

    def refuse(*arguments, **options):
        pytest.fail("a test that starts a process belongs in tests/e2e")

    for owner, name in ((subprocess.Popen, "_execute_child"), (os, "fork"), (Children, "start")):
        monkeypatch.setattr(owner, name, refuse)
