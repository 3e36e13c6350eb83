"""Transports without learning: small meshes for the transport tests."""

from contextlib import contextmanager

from harness import blobs

from launcher.engines.configs import ConfigBuilder
from launcher.planning.addresses import reserved
from launcher.planning.draft import draw_plan


@contextmanager
def mesh(**settings):
    """Each agent's configuration and secrets, with its port held."""
    plan = draw_plan(blobs(**{"topology": "complete", "agents": 3, **settings}), None).plan
    with reserved("127.0.0.1", plan.present) as endpoints:
        builder = ConfigBuilder(plan, 0, endpoints)
        yield [(config := builder.config(n), builder.secrets(config)) for n in plan.present]
