"""One running agent: `runtime` plays its rounds, and `transport` moves its messages."""

import byzmesh.core.compat  # it answers for the modules that have moved out of this package
