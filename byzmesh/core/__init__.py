"""What every other package stands on: errors, files, random streams, arrays and the registry.

What is offered here imports nothing heavy. The other modules are imported by their own names.
"""

from byzmesh.core.arrays import (
    CPU_CHUNK,
    Array,
    as_array,
    as_kind_of,
    as_tensor,
    chunks,
    computable,
    copied,
    is_torch,
    magnitude,
    namespace,
    scratch,
    shared,
    stacked,
    weighted_sum,
)
from byzmesh.core.errors import BadInput, PluginFailed, described, unknown, user_path
from byzmesh.core.hints import Generator, Graph, Module, Tensor
from byzmesh.core.logbook import Logbook
from byzmesh.core.logs import LOG, logging_to
from byzmesh.core.state import detach, flattened, rebuilt
