"""Subscribes to an OPC UA server's variables: `opc.tcp://host:4840`. It only reads."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.held_values import HeldValues
from modeswarm_edge.sources.opcua_client import explain, new_client, variables_of
from modeswarm_edge.sources.problems import Problems
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batch, Batches, Transport, Variable, library

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30.0
_CLOCK_SECONDS = 1.0  # between two looks at the server's clock, which also show that it is there
_CLOCK_GRAIN = 2.0  # seconds; a server may move its clock only now and then
_PUBLISHING_SECONDS = 0.5
_LAG_SECONDS = 2.0  # within which a change is taken to arrive
_MOST_NODES_A_CALL = 100  # unless the server allows fewer


@dataclass
class _Point:
    """Ties a device's channel to a node of the server."""

    device: str
    name: str
    node: Any
    unit: str = ""
    is_subscribed: bool = False
    refusal: str = ""  # why it gives no readings at all
    bad_quality: str = ""


class OpcUa(Transport):
    kind = "OPC UA"

    def __init__(self, address: str, settings: config.Source) -> None:
        self._ua = library("asyncua", "opcua").ua
        self._address = address
        self._interval = settings.interval
        self._settings = own = settings.opcua
        self._problems = Problems(address)
        files = own.cert_file, own.key_file, own.server_cert_file
        if any(map(bool, files)) != bool(own.security) or (own.security and not all(files)):
            raise Refusal("security, cert_file, key_file and server_cert_file under [source.opcua] go together")
        if own.devices and own.nodes:
            raise Refusal("with `devices` under [source.opcua], each device has its own `nodes`; move the others there")
        self.is_parted = bool(own.devices)
        self.known_parts = [each.device for each in own.devices]
        if len(set(self.known_parts)) < len(own.devices) or not all(each.device and each.nodes for each in own.devices):
            raise Refusal("each of the `devices` under [source.opcua] needs a name of its own, and `nodes`")
        try:
            self._points = {
                each.device: [
                    _Point(each.device, name, self._ua.NodeId.from_string(text)) for name, text in each.nodes.items()
                ]
                for each in own.devices or [config.OpcUaDevice("", own.nodes)]
            }
        except self._ua.UaError as error:
            raise Refusal(f'{error}; write a node as "ns=2;s=Pump.Flow", as `probe` lists them') from error

    def problem_of(self, device: str) -> str:
        return self._problems.of(device)

    def units_of(self, device: str) -> dict[str, str]:
        return {point.name: point.unit for point in self._points[device]}

    def named_fields(self, device: str) -> dict[str, str]:
        return {point.name: point.refusal for point in self._points[device]}

    def variables_to_choose(self) -> list[Variable] | None:
        if any(self._points.values()):
            return None

        async def browse() -> list[Variable]:
            async with await new_client(self._address, self._settings) as client:
                return [each async for each in variables_of(client)]

        try:
            return asyncio.run(browse())
        except Exception as error:  # asyncua raises many kinds
            raise Refusal(f"{self._address}: {explain(error, self._settings)}") from error

    def batches(self) -> Batches:
        if not any(self._points.values()):
            raise Refusal("it needs `nodes` under [source.opcua]; `modeswarm-edge probe` lists them")
        wait = _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                with asyncio.Runner() as runner:
                    yield from self._session(runner)
            except Exception as error:
                self._problems.note("", explain(error, self._settings))
            is_steady = time.monotonic() - began > _LONGEST_RETRY_SECONDS
            wait = _FIRST_RETRY_SECONDS if is_steady else min(1.5 * wait, _LONGEST_RETRY_SECONDS)
            for _ in range(round(wait / TICK_SECONDS)):
                time.sleep(TICK_SECONDS)
                yield NOTHING

    def datachange_notification(self, node: Any, value: object, change: Any) -> None:
        """Take a changed value from asyncua."""
        reported, now = change.monitored_item.Value, self._server_time()
        stamp = reported.SourceTimestamp or reported.ServerTimestamp
        is_good = reported.StatusCode.is_good()
        is_single = isinstance(value, int | float | str)
        kind = "an array" if isinstance(value, list) else f"a {type(value).__name__}"
        for point in self._points_of[node.nodeid]:
            point.bad_quality = "" if is_good else f"is {reported.StatusCode.name}"
            point.refusal = "" if is_single or value is None else f"is {kind}; name a node with one number or word"
            changed_at = min(stamp.timestamp(), now) if stamp else now
            self._held[point.device].change(point.name, value if is_good and is_single else None, changed_at)

    def status_change_notification(self, change: Any) -> None:
        """Note that the server has ended the subscription, after which the held values mean nothing."""
        self._ending = change.Status.name

    def _server_time(self) -> float:
        return time.monotonic() + self._clock_offset

    def _session(self, runner: asyncio.Runner) -> Iterator[Batch]:
        client = runner.run(new_client(self._address, self._settings))
        runner.run(client.connect())
        try:
            self._clock_offset = 0.0
            runner.run(self._read_clock(client))
            self._start_afresh()
            subscription = runner.run(client.create_subscription(self._subscription_settings(), self))
            next_try = 0.0
            while True:
                if time.monotonic() >= next_try:  # a controller that is starting may not have all its nodes yet
                    runner.run(self._subscribe(client, subscription))
                    next_try = time.monotonic() + _LONGEST_RETRY_SECONDS
                for _ in range(round(_CLOCK_SECONDS / TICK_SECONDS)):
                    runner.run(asyncio.sleep(TICK_SECONDS))
                    yield NOTHING
                if self._ending:
                    raise Refusal(f"the server has ended the subscription ({self._ending}); a new one is asked for")
                asked_at = time.monotonic()
                runner.run(self._read_clock(client))  # first, so that no row is made of a server that has gone
                yield from self._rows_until(asked_at + self._clock_offset - _LAG_SECONDS)
        finally:
            with suppress(Exception):
                runner.run(client.disconnect())

    def _subscription_settings(self) -> Any:
        """Return settings by which the server shows every few seconds that the subscription lives."""
        return self._ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=1000 * _PUBLISHING_SECONDS,
            RequestedMaxKeepAliveCount=10,
            RequestedLifetimeCount=600,
            MaxNotificationsPerPublish=10_000,
            PublishingEnabled=True,
        )

    def _start_afresh(self) -> None:
        self._ending = ""
        self._points_of: dict[Any, list[_Point]] = {}  # by the node's id on this connection
        self._held = {device: HeldValues(self._interval, self._server_time()) for device in self._points}
        for device, points in self._points.items():
            for point in points:
                point.is_subscribed = False
                self._held[device].change(point.name, None, 0)  # so that the channels keep the config's order

    def _rows_until(self, until: float) -> Iterator[Batch]:
        if self.is_parted:
            self._problems.note("", "")
        for device, points in self._points.items():
            faults = [f"{each.name} {why}" for each in points if (why := each.refusal or each.bad_quality)]
            self._problems.note(device, "; ".join(faults[:5]))
            yield replace(self._held[device].rows_until(until), device=device)

    async def _read_clock(self, client: Any) -> None:
        """Follow the server's clock. A slow reply tells the time only roughly, and so changes nothing."""
        earliest = self._server_time() - _CLOCK_GRAIN
        now = await client.get_node(self._ua.ObjectIds.Server_ServerStatus_CurrentTime).read_value()
        if not earliest <= now.timestamp() <= self._server_time() + _CLOCK_GRAIN:
            self._clock_offset = now.timestamp() - time.monotonic()

    async def _subscribe(self, client: Any, subscription: Any) -> None:
        """Subscribe to each node that still lacks a subscription, once however many names it has."""
        waiting = [point for points in self._points.values() for point in points if not point.is_subscribed]
        if not waiting:
            return
        namespaces = await client.get_namespace_array()
        wanted: dict[Any, list[_Point]] = {}
        for point in waiting:
            uri = getattr(point.node, "NamespaceUri", None)
            if uri and uri not in namespaces:
                point.refusal = f"is in the namespace {uri}, and the server has only {', '.join(namespaces[1:20])}"
            else:
                index = namespaces.index(uri) if uri else point.node.NamespaceIndex
                wanted.setdefault(self._ua.NodeId(point.node.Identifier, index), []).append(point)
        self._points_of |= wanted
        nodes, size = [client.get_node(each) for each in wanted], await self._nodes_a_call(client)
        queued = int(_PUBLISHING_SECONDS / self._interval) + 2
        for call in (nodes[start : start + size] for start in range(0, len(nodes), size)):
            units = [await self._unit_of(node) for node in call]
            results = await subscription.subscribe_data_change(
                call, queuesize=queued, sampling_interval=1000 * self._interval
            )
            for node, unit, result in zip(call, units, results, strict=True):
                for point in wanted[node.nodeid]:
                    point.unit, point.is_subscribed = unit, isinstance(result, int)
                    if not point.is_subscribed:
                        point.refusal = f"is refused ({result.name}); check its node id"

    async def _nodes_a_call(self, client: Any) -> int:
        node = client.get_node(self._ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall)
        with suppress(self._ua.UaStatusCodeError):  # a server need not state it, and states 0 for no limit
            return min(await node.read_value() or _MOST_NODES_A_CALL, _MOST_NODES_A_CALL)
        return _MOST_NODES_A_CALL

    async def _unit_of(self, node: Any) -> str:
        with suppress(self._ua.UaStatusCodeError, AttributeError):
            return (await (await node.get_child("EngineeringUnits")).read_value()).DisplayName.Text or ""
        return ""
