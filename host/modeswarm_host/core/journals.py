"""Takes a batch of a gateway's journal, and says what the receipt for it is."""

from msgspec.structs import replace

from modeswarm_edge.protocol.channels import with_units_of
from modeswarm_edge.protocol.journal import Batch, Progress, Receipt
from modeswarm_host.fleet.group import Group
from modeswarm_host.storage.history import History


def take_batch(group: Group, device: str, batch: Batch, history: History) -> Receipt:
    """Note how far the gateway has come, and leave in the batch only what is to be stored."""
    record, sent, terms = group.record_of_feed(device), batch.progress, group.registry.interpretation
    receipt = Receipt(version=1, number=batch.number, time=0)
    for day in batch.days:
        day.channels = with_units_of(day.channels, terms.channels)
    if not sent:
        record.progress = None
        return receipt
    known = record.progress if record.progress and record.progress.archive == sent.archive else None
    if not _follows_on(sent, known, group.judging):
        batch.days, batch.found, batch.progress = [], [], None
        record.progress = known or Progress(sent.archive)
        return replace(receipt, again=True)
    offered = ((place, day) for place, day in enumerate(batch.days) if not day.packed)
    receipt.wanted = [place for place, day in offered if history.lacks((group.name, device), day)]
    until, share = (sent.since, min(sent.share, 0.99)) if receipt.wanted else (sent.until, sent.share)
    is_same_pass = known and known.judging == sent.judging
    record.progress = replace(sent, until=max(until, known.until) if known and is_same_pass else until, share=share)
    return receipt


def _follows_on(sent: Progress, known: Progress | None, judging: int) -> bool:
    """Whether the host has all that came before, as it has not after a restore. An old pass's late batch is refused."""
    if known and known.judging == judging != sent.judging and judging:
        return False
    return sent.since == 0 or bool(known and known.judging == sent.judging and sent.since <= known.until)
