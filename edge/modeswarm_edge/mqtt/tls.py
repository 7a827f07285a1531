"""The TLS settings for a broker."""

import ssl

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal


def tls_context(broker: config.Broker) -> ssl.SSLContext | None:
    if not broker.secure:
        if broker.ca_file or broker.cert_file:
            raise Refusal(f"certificates are set, but {broker.url} is not encrypted; write mqtts://")
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file)
    except OSError as error:
        raise Refusal(f"a certificate cannot be loaded ({error}); check ca_file, cert_file and key_file") from error
    return context
