"""What every other package stands on: errors, files, random streams, arrays and the registry.

What is offered here imports nothing heavy. The other modules are imported by their own names.
"""

from byzmesh.core.arrays import *
from byzmesh.core.errors import BadInput, PluginFailed, described, unknown, user_path
from byzmesh.core.hints import *
from byzmesh.core.logbook import Logbook
from byzmesh.core.logs import LOG, logging_to
from byzmesh.core.shell import quoted
from byzmesh.core.state import detach, flattened, keeps_a_vector, rebuilt
