"""The script and the round loop each have a thread, and only one of them runs at a time.

So an algorithm's `agent.step()` can wait for the script's steps, and the script's `optimizer.step()` for a round.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from byzmesh.core.plugins import seeds_undone


class Stopped(BaseException):
    """Ends the script, since its rounds have ended. `except Exception` in the script does not catch it."""


class Turns:
    """The script has the first turn."""

    def __init__(self) -> None:
        self._for_loop, self._for_script = SimpleQueue[None](), SimpleQueue[None]()
        self.is_scripts_turn = True
        self.script_has_ended = self.loop_has_ended = False
        self.error: BaseException | None = None
        """What ended the loop, if it did not end in order."""

    def start_loop(self, loop: Callable[[], None]) -> None:
        """Give it a thread, in which it waits for its first turn."""
        threading.Thread(target=self._run, args=(loop,), daemon=True).start()

    def to_loop(self) -> None:
        """For the script: wait until the loop wants its next steps, or has ended."""
        if self.loop_has_ended:
            return
        with seeds_undone():  # plug-ins seed the generators from which the script draws
            self.is_scripts_turn = False
            self._for_loop.put(None)
            self._for_script.get()

    def to_script(self) -> None:
        """For the loop: wait until the script has taken its steps, or has ended."""
        if not self.script_has_ended:
            self._wake_script()
            self._for_loop.get()

    def _run(self, loop: Callable[[], None]) -> None:
        self._for_loop.get()
        try:
            loop()
        except BaseException as error:
            self.error = error
        self.loop_has_ended = True
        self._wake_script()

    def _wake_script(self) -> None:
        self.is_scripts_turn = True
        self._for_script.put(None)
