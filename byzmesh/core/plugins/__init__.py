"""A user's own components: from a file, from an object in a script or notebook, or from an entry point."""

from byzmesh.core.plugins.calling import Call, Contract, Function, adapted
from byzmesh.core.plugins.choosing import *
from byzmesh.core.plugins.guards import blamed, own_random_state, seed_device, seed_from, seed_globals, seeds_undone
from byzmesh.core.plugins.registry import Choice, Registry, canonical
