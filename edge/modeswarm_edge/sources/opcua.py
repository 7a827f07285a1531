"""Subscribes to an OPC UA server's variables: `opc.tcp://host:4840`. It only reads."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.held_values import HeldValues
from modeswarm_edge.sources.problems import Problems
from modeswarm_edge.sources.transport import NOTHING, TICK_SECONDS, Batches, Transport, Variable, library

_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30.0
_CLOCK_SECONDS = 1.0  # between two looks at the server's clock, which also show that it is there
_CLOCK_GRAIN = 2.0  # seconds; a server may move its clock only now and then
_PUBLISHING_SECONDS = 0.5
_LAG_SECONDS = 2.0  # within which a change is taken to arrive
_MOST_BROWSED = 5000  # nodes
_CURES = {
    "BadUserAccessDenied": "check the username and the password",
    "BadIdentityTokenRejected": "check the username and the password",
    "BadIdentityTokenInvalid": "check the username and the password",
    "BadSecurityChecksFailed": "let the server trust cert_file, and check server_cert_file",
    "BadCertificateUntrusted": "let the server trust cert_file",
}


class OpcUa(Transport):
    kind = "OPC UA"

    def __init__(self, address: str, settings: config.Source) -> None:
        self._asyncua = library("asyncua", "opcua")
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it would log each failed attempt
        self._address = address
        self._interval = settings.interval
        self._settings = own = settings.opcua
        self._problems = Problems(address)
        self._units: dict[str, str] = {}
        self._bad: dict[str, str] = {}  # each channel whose quality is not good, and why
        files = own.cert_file, own.key_file, own.server_cert_file
        if any(map(bool, files)) != bool(own.security) or (own.security and not all(files)):
            raise Refusal("security, cert_file, key_file and server_cert_file under [source.opcua] go together")
        try:
            self._names = {self._asyncua.ua.NodeId.from_string(node): name for name, node in own.nodes.items()}
        except self._asyncua.ua.UaError as error:
            raise Refusal(f'{error}; write a node as "ns=2;s=Pump.Flow", as `probe` lists them') from error

    def problem_of(self, device: str) -> str:
        return self._problems.of("")

    def units_of(self, device: str) -> dict[str, str]:
        return self._units

    def variables_to_choose(self) -> list[Variable] | None:
        """Those under Objects, but for the server's own."""
        if self._names:
            return None

        async def browse() -> list[Variable]:
            async with await self._client() as client:
                return [each async for each in self._variables(client)]

        try:
            return asyncio.run(browse())
        except Exception as error:  # asyncua raises many kinds
            raise Refusal(f"{self._address}: {self._explain(error)}") from error

    def batches(self) -> Batches:
        if not self._names:
            raise Refusal("it needs `nodes` under [source.opcua]; `modeswarm-edge probe` lists them")
        wait = _FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            try:
                with asyncio.Runner() as runner:
                    yield from self._session(runner)
            except Exception as error:
                self._problems.note("", self._explain(error))
            is_steady = time.monotonic() - began > _LONGEST_RETRY_SECONDS
            wait = _FIRST_RETRY_SECONDS if is_steady else min(1.5 * wait, _LONGEST_RETRY_SECONDS)
            for _ in range(round(wait / TICK_SECONDS)):
                time.sleep(TICK_SECONDS)
                yield NOTHING

    def datachange_notification(self, node: Any, value: object, change: Any) -> None:
        """asyncua calls it."""
        name, reported = self._names[node.nodeid], change.monitored_item.Value
        self._bad.pop(name, None)
        if not reported.StatusCode.is_good():
            self._bad[name] = reported.StatusCode.name
        stamp, now = reported.SourceTimestamp or reported.ServerTimestamp, self._server_time()
        is_usable = name not in self._bad and isinstance(value, int | float | str)
        self._held.change(name, value if is_usable else None, min(stamp.timestamp(), now) if stamp else now)

    def _server_time(self) -> float:
        return time.monotonic() + self._clock_offset

    def _session(self, runner: asyncio.Runner) -> Iterator[Any]:
        client = runner.run(self._client())
        runner.run(client.connect())
        try:
            self._clock_offset = 0.0
            runner.run(self._read_clock(client))
            self._held = HeldValues(self._interval, self._server_time())
            runner.run(self._subscribe(client))
            while True:
                for _ in range(round(_CLOCK_SECONDS / TICK_SECONDS)):
                    runner.run(asyncio.sleep(TICK_SECONDS))
                    yield NOTHING
                runner.run(self._read_clock(client))  # first, so that no row is made of a server that has gone
                self._problems.note("", "; ".join(f"{name} is {why}" for name, why in sorted(self._bad.items())[:5]))
                yield self._held.rows_until(self._server_time() - _LAG_SECONDS)
        finally:
            with suppress(Exception):
                runner.run(client.disconnect())

    async def _client(self) -> Any:
        own, client = self._settings, self._asyncua.Client(self._address)
        if own.username:
            client.set_user(own.username)
            client.set_password(os.environ.get(own.password_env, ""))
        if own.security:
            policy = getattr(library("asyncua.crypto.security_policies", "opcua"), f"SecurityPolicy{own.security}")
            certificate = await library("asyncua.crypto.uacrypto", "opcua").load_certificate(Path(str(own.cert_file)))
            client.application_uri = _application_uri(certificate) or client.application_uri
            await client.set_security(policy, own.cert_file, own.key_file, server_certificate=own.server_cert_file)
        return client

    async def _read_clock(self, client: Any) -> None:
        now = await client.get_node(self._asyncua.ua.ObjectIds.Server_ServerStatus_CurrentTime).read_value()
        if abs(now.timestamp() - self._server_time()) > _CLOCK_GRAIN:
            self._clock_offset = now.timestamp() - time.monotonic()

    async def _subscribe(self, client: Any) -> None:
        nodes = [client.get_node(node) for node in self._names]
        self._bad = {}
        for node, name in zip(nodes, self._names.values(), strict=True):
            self._held.change(name, None, 0)  # so that the channels keep the config's order
            with suppress(self._asyncua.ua.UaStatusCodeError, AttributeError):
                self._units[name] = (
                    await (await node.get_child("EngineeringUnits")).read_value()
                ).DisplayName.Text or ""
        subscription = await client.create_subscription(1000 * _PUBLISHING_SECONDS, self)
        queued = int(_PUBLISHING_SECONDS / self._interval) + 2
        results = await subscription.subscribe_data_change(
            nodes, queuesize=queued, sampling_interval=1000 * self._interval
        )
        for name, result in zip(self._names.values(), results, strict=True):
            if not isinstance(result, int):
                self._bad[name] = f"refused ({result.name}); check its node id"

    async def _variables(self, client: Any) -> AsyncIterator[Variable]:
        ua = self._asyncua.ua
        waiting, seen = [("", client.nodes.objects)], {ua.NodeId(ua.ObjectIds.Server)}
        for path, parent in waiting:
            for child in await parent.get_children_descriptions():
                if child.NodeId in seen or not child.NodeId.NamespaceIndex or len(seen) > _MOST_BROWSED:
                    continue
                seen.add(child.NodeId)
                node, name = client.get_node(child.NodeId), f"{path}.{child.BrowseName.Name}".lstrip(".")
                waiting.append((name, node))
                if child.NodeClass == ua.NodeClass.Variable:
                    value = (await node.read_data_value(raise_on_bad_status=False)).Value
                    if value and isinstance(value.Value, int | float | str):
                        yield Variable(name, child.NodeId.to_string(), value.Value)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, FileNotFoundError):
            return f"{error}; check cert_file, key_file and server_cert_file"
        if isinstance(error, OSError):
            return "it cannot be reached, or has hung up; check the address, and that the server trusts cert_file"
        return f"{error or type(error).__name__}; {_CURES.get(type(error).__name__, 'check the login and `security`')}"


def _application_uri(certificate: Any) -> str | None:
    """A server refuses a client that calls itself otherwise than its certificate does."""
    x509 = library("cryptography.x509", "opcua")
    with suppress(x509.ExtensionNotFound):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return next(iter(names.get_values_for_type(x509.UniformResourceIdentifier)), None)
    return None
