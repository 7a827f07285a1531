import numpy as np

from modeswarm_edge import config
from modeswarm_edge.agent.pacing import Pacer
from modeswarm_edge.rows.block import Block
from simulated import centres, learned, stream

KNOWN, NEW = np.split(centres(2, 4), 2)


def sent_in(seconds, device, pacer, middle, start):
    """The times at which a device that learns ten samples a second sends."""
    sent = []
    for now in range(start, start + seconds):
        device.learn(Block.untimed(stream(middle, 10, seed=now)), device.channels)
        if pacer.due(now) and pacer.admit(device.snapshot(), source_paused=False, now=now):
            sent.append(now)
    return sent


def test_a_steady_device_sends_once_an_hour_and_news_at_once():
    device, pacer = learned(stream(KNOWN, 1_000_000)), Pacer(config.Publish())
    first, second = sent_in(4000, device, pacer, KNOWN, 0)
    assert (first, 3600 < second < 3615) == (0, True)
    assert sent_in(60, device, pacer, NEW, 4000)[0] < 4030


def test_a_fleet_does_not_answer_the_host_all_at_once():
    pacers = [Pacer(config.Publish()) for _ in range(200)]
    for pacer in pacers:
        pacer.ask(0)
    assert [sum(pacer.due(now) for pacer in pacers) > 150 for now in (3, 10)] == [False, True]
