"""From a command to processes. The Python API is `import byzmesh`."""

from byzmesh.core.packages import refuse_shadows

refuse_shadows()
