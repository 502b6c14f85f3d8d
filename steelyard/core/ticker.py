"""Background work at a steady beat."""

import threading
from collections.abc import Callable


class Ticker:
    """Calls `tick` on a thread of its own until stopped. A fault ends it, and goes to `failed`."""

    def __init__(
        self, seconds: float, tick: Callable[[], None], failed: Callable[[Exception], None]
    ) -> None:
        self._stopped = threading.Event()

        def run() -> None:
            try:
                while not self._stopped.wait(seconds):
                    tick()
            except Exception as error:
                failed(error)

        self._thread = threading.Thread(target=run, name="steelyard-ticker", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()
