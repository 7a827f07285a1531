"""Starts the host's threads, so that none can die unseen."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class Threads:
    """While there is a failure, the page shows it and /health is 503."""

    def __init__(self) -> None:
        self.failures: tuple[str, ...] = ()

    def start(self, name: str, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                log.exception("the thread %r has died", name)
                self.failures += (f'The host\'s work on "{name}" has stopped ({error!r:.200}); restart the host',)

        thread = threading.Thread(target=run, name=name, daemon=True)
        thread.start()
        return thread
