"""Presents the places at which the user could split a mode."""

from dataclasses import dataclass

from modeswarm_host.views.group import GroupView


@dataclass(frozen=True)
class CutView:
    """Says where a mode could be cut in two.

    `when` is the rule that does it, and `share` of all time would go to that.
    """

    mode: int
    channel: str
    limit: float
    when: str
    share: float
    visits: int
    text: str


@dataclass(frozen=True)
class CutsView:
    cuts: list[CutView]


def cut_views(group: GroupView) -> list[CutView]:
    """Return where the modes could be split, the best place first.

    Finding them takes a moment, so a group's view does not hold them.
    """
    views = []
    for cut in group.result.cuts if group.result else ():
        mode = group.mode_ids[cut.label]
        text = f"cut {group.title_of(mode)} at {cut.channel} {cut.limit:g}"
        text += f": {cut.share:.{int(cut.share < 0.1)}%} of the time"
        text += f", {cut.visits:,} visit{'' if cut.visits == 1 else 's'}" if cut.visits else ""
        views.append(CutView(mode, cut.channel, cut.limit, cut.when, cut.share, cut.visits, text))
    return views
