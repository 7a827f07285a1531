"""Tests a group's baseline on its devices' readings, wherever they lie, some moments after it has changed."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.questions import Tally, is_within
from modeswarm_host.core import edits
from modeswarm_host.core.state import HostState, NotFound
from modeswarm_host.fleet.modes import Mode
from modeswarm_host.fleet.worth import EARLIER_SHARE, worth_of
from modeswarm_host.readings.finder import ALL_TIME, AT_ONCE, ReadingsFinder
from modeswarm_host.readings.uploads import Uploads
from modeswarm_host.runtime.host import Host

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 3.0  # modes are accepted one by one


def try_baseline_soon(host: Host, uploads: Uploads, name: str) -> None:
    """Test the baseline in a few seconds, unless another edit follows and asks for its own test."""
    judging = host.query(lambda state: state.existing(name).judging)
    timer = threading.Timer(_PAUSE_SECONDS, _try_unless_edited, [host, uploads, name, judging])
    timer.daemon = True
    timer.start()


def _try_unless_edited(host: Host, uploads: Uploads, name: str, judging: int) -> None:
    try:
        if host.healthy and host.query(lambda state: state.existing(name).judging) == judging:
            try_baseline(host, uploads, name)
    except (Refusal, NotFound, TimeoutError) as error:  # the host may have stopped meanwhile
        log.warning("the baseline of group %r could not be tested: %s", name, error)


def try_baseline(host: Host, uploads: Uploads, name: str) -> None:
    group = host.view.groups[name]
    finder, told = ReadingsFinder(host, uploads, group), group.knowledge
    devices = list(group.devices)[:: 1 + len(group.devices) // AT_ONCE]

    def accepted(state: HostState) -> list[Mode]:
        return [mode for mode in state.existing(name).registry.current if mode.is_accepted]

    def two_thirds(device: str) -> float:
        stays = finder.stays(device, *ALL_TIME)
        good = stays.take(is_within((stays.start + stays.end) / 2, told.normal_periods, told.exceptions))
        totals = np.r_[0, np.cumsum(good.seconds)]
        return float(np.interp(EARLIER_SHARE * totals[-1], totals, np.r_[good.start[:1], good.end])) if good else 0.0

    modes = host.query(accepted)
    cuts = {device: cut for device in devices if modes and (cut := two_thirds(device))}
    earlier = finder.summaries(
        told.normal_periods, {d: [*told.exceptions, (cut, ALL_TIME[1])] for d, cut in cuts.items()}
    )

    def judge_later(plans: dict[str, Plan]) -> list[Tally]:
        def tallies_of(device: str) -> list[Tally]:
            left_out = [*told.exceptions, (ALL_TIME[0], cuts[device])]
            return finder.tallies(device, plans[device], told.normal_periods, left_out)

        with ThreadPoolExecutor(AT_ONCE) as pool:
            return [tally for own in pool.map(tallies_of, plans) for tally in own]

    assert group.plan
    worth = worth_of(group.plan, modes, earlier, judge_later)
    host.command(lambda state: edits.note_worth(state, name, worth))
