"""Between agents of one process. The engine runs all sends of a round before its receives."""

from collections import defaultdict
from collections.abc import Sequence

from agent.transport.base import Payload, Transport
from agent.transport.config import TransportConfig
from byzmesh.runlog.records import Counters


class InprocHub:
    """What the agents of one process share."""

    def __init__(self) -> None:
        self.posted: defaultdict[int, dict[int, Payload]] = defaultdict(dict)
        """By receiver and sender."""
        self.lost: defaultdict[int, set[int]] = defaultdict(set)


class InprocTransport(Transport):
    """A message stays with its sender, where all its receivers read it."""

    def __init__(self, config: TransportConfig, counters: Counters, hub: InprocHub) -> None:
        super().__init__(config, counters)
        self._hub = hub

    def _deliver(self, k: int, payload: Payload | None, receivers: Sequence[int]) -> None:
        sender = self.config.id
        if payload is None:
            for receiver in receivers:
                self._hub.lost[receiver].add(sender)
            return
        posted = self._hub.posted
        for receiver in receivers:
            posted[receiver][sender] = payload

    def _collect(self, k: int) -> tuple[dict[int, Payload], set[int]]:
        return self._hub.posted.pop(self.config.id, {}), self._hub.lost.pop(self.config.id, set())
