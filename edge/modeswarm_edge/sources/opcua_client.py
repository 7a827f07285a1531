"""Connects to an OPC UA server, lists its variables, and says why it could not."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.sources.transport import Variable, library

_MOST_BROWSED = 5000  # nodes
_CURES = {
    "BadUserAccessDenied": "check the username and the password",
    "BadIdentityTokenRejected": "check the username and the password",
    "BadIdentityTokenInvalid": "check the username and the password",
    "BadSecurityChecksFailed": "let the server trust cert_file, and check server_cert_file",
    "BadCertificateUntrusted": "let the server trust cert_file",
    "BadTooManySessions": "put its machines under `devices`, which share one connection",
}


async def new_client(address: str, settings: config.OpcUa) -> Any:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it would log each failed attempt
    # asyncua takes its watchdog's interval for a time-out too.
    client = library("asyncua", "opcua").Client(address, settings.timeout, watchdog_intervall=settings.timeout)
    if settings.username:
        client.set_user(settings.username)
        client.set_password(os.environ.get(settings.password_env, ""))
    if settings.security:
        policy = getattr(library("asyncua.crypto.security_policies", "opcua"), f"SecurityPolicy{settings.security}")
        certificate = await library("asyncua.crypto.uacrypto", "opcua").load_certificate(Path(str(settings.cert_file)))
        client.application_uri = _application_uri(certificate) or client.application_uri
        files = settings.cert_file, settings.key_file
        await client.set_security(policy, *files, server_certificate=settings.server_cert_file)
    return client


async def variables_of(client: Any) -> AsyncIterator[Variable]:
    """Yield the variables under Objects, leaving out the server's own."""
    ua = library("asyncua", "opcua").ua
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


def explain(error: Exception, settings: config.OpcUa) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return f"{error}; check cert_file, key_file and server_cert_file"
    if isinstance(error, TimeoutError) or isinstance(error.__cause__, TimeoutError):
        return f"it did not answer within {settings.timeout:g} s; check the address, or raise `timeout`"
    if isinstance(error, OSError):
        trust = ", and that the server trusts cert_file" if settings.security else ""
        return f"it cannot be reached, or has hung up; check the address{trust}"
    return f"{error or type(error).__name__}; {_CURES.get(type(error).__name__, 'check the login and `security`')}"


def _application_uri(certificate: Any) -> str | None:
    """Return the URI in the certificate, since a server refuses a client that gives another."""
    x509 = library("cryptography.x509", "opcua")
    with suppress(x509.ExtensionNotFound):
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return next(iter(names.get_values_for_type(x509.UniformResourceIdentifier)), None)
    return None
