"""Decides whether a source whose settings leave it open has one device or several, alike at every start."""

import threading

import msgspec

from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.agent.systemd import Watchdog
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.envelope import Format, NewerVersion, from_msgpack
from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.transport import Guess, Transport

_FILE = "device-guesses"
GUESSES = Format(
    "device guesses", b"MSDG", decoders={1: lambda body: from_msgpack(body, dict[str, Guess])}
)  # by address


def decide_devices(transport: Transport, address: str, folder: StateFolder, stop: threading.Event) -> bool:
    """Decide as the last run did, or else by the first messages. Return False if it is stopped before any comes."""
    watchdog, guesses = Watchdog(), _stored_guesses(folder)

    def may_wait() -> bool:
        watchdog.feed(steady_time())
        return not stop.is_set()

    if address not in guesses:
        was_one_device = not guesses and folder.load()
        guess = Guess(False, "it was learned as one") if was_one_device else transport.guess_devices(may_wait)
        if not guess or stop.is_set():
            return False
        guesses[address] = guess
        folder.save_message(_FILE, GUESSES.seal(msgspec.msgpack.encode(guesses)))
    transport.decide_devices(guesses[address])
    return True


def _stored_guesses(folder: StateFolder) -> dict[str, Guess]:
    try:
        return GUESSES.decode(folder.load_message(_FILE) or b"")
    except NewerVersion:
        raise
    except Refusal:  # there are none yet, or they are damaged
        return {}
