"""Links without learning: small meshes for the transport tests."""

from contextlib import contextmanager

from harness import blobs

from launcher.addresses import reserved
from launcher.bundles import Bundler
from launcher.planning import draw_plan


@contextmanager
def mesh(**settings):
    """Each agent's bundle and secrets, with its port held."""
    plan = draw_plan(blobs(**{"topology": "complete", "agents": 3, **settings}), None).plan
    with reserved("127.0.0.1", plan.present) as endpoints:
        bundler = Bundler(plan, 0, endpoints)
        yield [(bundle := bundler.bundle(n), bundler.secrets(bundle)) for n in plan.present]
