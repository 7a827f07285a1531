"""The client that reads in large pieces hears what paho's own does."""

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.mqtt.bulk_client import BulkClient
from modeswarm_edge.mqtt.link import Link, Message
from programs import listening, wait_for


def test_messages_of_every_length_and_a_lost_broker(broker):
    rng, heard = np.random.default_rng(0), []
    sizes = [1, 119, 120, 121, 16_375, 16_376, 16_377, 3_000_000, *rng.integers(1, 300, 200)]
    sent = [Message(f"µ/{n:03}", rng.bytes(size), retained=n == 0) for n, size in enumerate(sizes)]
    with listening(broker.url) as (sender, _):
        sender.send(*sent[0][:2])
        wait_for(lambda: sender.idle)
        with Link(config.Broker(broker.url), ["µ/#"], receive=heard.append, client_class=BulkClient) as link:
            wait_for(lambda: heard)
            for message in sent[1:]:
                sender.send(*message[:2], retain=False)
            wait_for(lambda: len(heard) == len(sent))
            assert sorted(heard) == sent
            broker.kill()
            wait_for(lambda: not link.connected)
