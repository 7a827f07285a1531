"""One group: messages and counts go in, the fleet model comes out. It does no I/O and reads no clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from modeswarm_edge import topics, wire
from modeswarm_edge.errors import Refusal
from modeswarm_edge.recognise import NO_MODE, strangeness
from modeswarm_edge.values import FleetModel, Pieces, order_of
from modeswarm_host.counting.count import Wish
from modeswarm_host.fleet.modes import Event, Ledger
from modeswarm_host.fleet.roster import Member, Status, Verdict, elect_channels
from modeswarm_host.fleet.survey import Outline, Survey, take_survey

Message = wire.Snapshot | Status | Verdict
_LARGEST_JSON = 4096


@dataclass
class Changes:
    """What the store has yet to write."""

    ledger: bool = False
    members: set[str] = field(default_factory=set)
    snapshots: dict[str, bytes] = field(default_factory=dict)
    events: list[tuple[float, Event]] = field(default_factory=list)
    stays: list[tuple[float, str, int | None]] = field(default_factory=list)  # since when a device is in a mode


def decode(kind: str, payload: bytes) -> Message:
    if kind == topics.SNAPSHOT:
        return wire.decode_snapshot(payload)
    try:
        return msgspec.json.decode(payload[:_LARGEST_JSON], type=Status if kind == topics.STATUS else Verdict)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Refusal(f"the {kind} message is not the JSON that docs/wire.md describes: {error}") from error


class Group:
    def __init__(self, name: str, ledger: Ledger | None = None) -> None:
        self.name, self.ledger = name, ledger or Ledger()
        self.members: dict[str, Member] = {}
        self.snapshots: dict[str, wire.Snapshot] = {}
        self.survey: Survey | None = None
        self.counted_at: float | None = None
        self.ids: list[int] = []  # of the survey's labels
        self.stale = True  # a recount is due
        self.problem = ""  # with counting it, or with sending its model
        self.changes = Changes(ledger=ledger is None)
        self._strange = np.empty(0, bool)

    def hear(self, device: str, message: Message, payload: bytes, now: float) -> None:
        member = self.members.setdefault(device, Member())
        if isinstance(message, Status):
            member.status = message
        elif isinstance(message, Verdict):
            member.verdict = message
        elif member.admit(message.stamp):
            self.snapshots[device], self.changes.snapshots[device] = message, payload
            member.seen_at, self.stale = now, True
        self.changes.members.add(device)
        self._follow(device, now)

    def forget(self, device: str) -> None:
        del self.members[device]
        self.snapshots.pop(device, None)
        self.changes.members.add(device)
        self.stale = True

    def plan_survey(self) -> Callable[[], Survey | None]:
        """The slow part of a recount, which touches nothing of the group and so needs no lock."""
        self.stale, ledger = False, self.ledger
        if not self.snapshots:
            return lambda: None
        snapshots = sorted(self.snapshots.items())
        known = [ledger.channels, *(mode.channels for mode in ledger.modes.values())]
        channels = elect_channels((snapshot for _, snapshot in snapshots), known)
        orders = {each: order_of(channels, each) for each in {snapshot.channels for _, snapshot in snapshots}}
        summaries = {
            device: snapshot.summary if snapshot.channels == channels else snapshot.summary.reordered(order)
            for device, snapshot in snapshots
            if (order := orders[snapshot.channels])
        }
        return partial(take_survey, channels, summaries, ledger.wish, ledger.count)

    def adopt(self, survey: Survey | None, now: float) -> None:
        self.survey, self.counted_at, ledger = survey, now, self.ledger
        self.ids, events = ledger.renew(survey.channels, survey.shapes) if survey else ledger.renew(ledger.channels, [])
        ledger.count = survey.count.best if survey else 0
        self.changes.ledger = True
        self.changes.events += [(now, event) for event in events]
        self._judge()
        for device in self.members:
            self._follow(device, now)

    def edit_mode(self, mode_id: int, name: str | None, accepted: bool | None) -> None:
        mode = self.ledger.modes[mode_id]
        if name is not None:
            mode.name = name.strip()
        if accepted is not None:
            mode.baseline = mode.shape.outline.firm() if accepted else None
            self._judge()
            for device in self.members:  # the user's own doing is no event
                self._turns_unfamiliar(device)
        self.changes.ledger = True

    def ask(self, wish: Wish) -> None:
        self.ledger.wish, self.stale, self.changes.ledger = wish, True, True

    def matches(self, device: str) -> bool:
        snapshot, channels = self.snapshots.get(device), self.ledger.channels
        return (
            not (snapshot and channels) or snapshot.channels == channels or bool(order_of(channels, snapshot.channels))
        )

    def verdict(self, device: str) -> Verdict:
        """The device's own word while it is online; otherwise, as for a board, what its last snapshot shows."""
        member, row = self.members[device], self.survey.rows.get(device) if self.survey else None
        if self.survey is None or row is None:
            return Verdict(NO_MODE, False)
        if member.verdict and member.status.online and member.verdict.mode in (NO_MODE, *self.ids):
            return member.verdict
        return Verdict([*self.ids, NO_MODE][self.survey.labels[row]], bool(self._strange[row]))

    def model(self) -> FleetModel | None:
        if not self.survey:
            return None
        live, width = self.ledger.live, len(self.survey.channels)
        modes = _pieces({mode.id: mode.shape.outline for mode in live}, width)
        baseline = _pieces({mode.id: mode.baseline for mode in self.ledger.comparable if mode.baseline}, width)
        return FleetModel(self.survey.channels, self.survey.gains, {m.id: m.title for m in live}, modes, baseline)

    def _judge(self) -> None:
        if self.survey and (model := self.model()):
            self._strange = strangeness(self.survey.latest, model) > 1

    def _turns_unfamiliar(self, device: str) -> bool:
        member = self.members[device]
        if member.alarmed == self.verdict(device).unfamiliar:
            return False
        member.alarmed = not member.alarmed
        self.changes.members.add(device)
        return member.alarmed

    def _follow(self, device: str, now: float) -> None:
        member = self.members[device]
        pooled = self.survey is not None and device in self.survey.rows
        mode = self.verdict(device).mode if pooled and member.status.online is not False else None
        if pooled and self._turns_unfamiliar(device):
            self.changes.events.append((now, Event("unfamiliar", self.verdict(device).mode, device=device)))
        if mode != member.mode:
            member.mode = mode
            self.changes.members.add(device)
            self.changes.stays.append((now, device, mode))


def _pieces(outlines: dict[int, Outline], width: int) -> Pieces:
    none = np.empty((0, width))
    return Pieces(
        np.vstack([none, *(outline.centres for outline in outlines.values())]),
        np.vstack([none, *(outline.spreads for outline in outlines.values())]),
        np.repeat(np.array(list(outlines), int), [len(outline.shares) for outline in outlines.values()]),
    )
