import httpx
import pytest

from modeswarm_edge import config
from modeswarm_edge.protocol import topics
from modeswarm_host.runtime.startup import running
from programs import listening, wait_for
from simulated import message


class Site:
    """A host in this process, its web client, and a link that speaks for devices."""

    def __init__(self, up, web, link, heard):
        self.host, self.url, self.web, self.link, self.heard = up.host, up.dashboard, web, link, heard

    def fleet(self, **query):
        return self.web.get("/api/fleet", params=query).json()

    def send(self, device, payload, kind="snapshot", group="default"):
        self.link.send(topics.of_device(group, device, kind), payload)

    def learn(self, streams, header=None, group="default"):
        """Returns once all are pooled."""
        for device, rows in streams.items():
            self.send(device, message(rows, header), group=group)
        wait_for(lambda: {d["id"] for d in self.fleet(group=group).get("devices", []) if d["pooled"]} >= set(streams))


@pytest.fixture
def site(broker, keep, tmp_path):
    up = keep(running(config.Broker(broker.url), listen=None, bind="127.0.0.1", port=0, folder=tmp_path / "host"))
    wait_for(lambda: up.host.healthy)
    web = keep(httpx.Client(base_url=up.dashboard, trust_env=False, timeout=60))
    return Site(up, web, *keep(listening(broker.url, "#")))
