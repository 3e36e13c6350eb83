"""One running agent: `runtime` plays its rounds, and `transport` moves its messages."""

import byzmesh  # it answers for the modules that have moved out of this package
