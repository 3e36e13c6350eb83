"""From a command to processes. It also offers the whole API of `import byzmesh`."""

from typing import TYPE_CHECKING

import byzmesh
from byzmesh.core.packages import refuse_shadows

refuse_shadows()

if TYPE_CHECKING:
    from byzmesh import *
else:
    __all__, __getattr__ = byzmesh.__all__, byzmesh.__getattr__
