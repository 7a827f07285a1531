"""Makes the TLS context for a broker, and names the cure for a failed handshake."""

import ssl

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal

# By OpenSSL's X509_V_ERR codes
_CURES = {
    9: "this machine's date is before the certificate's term; set the clock",
    10: "renew the broker's certificate, or set this machine's clock",
    62: "use the host name that the broker's certificate was made for",
    64: "use the host name that the broker's certificate was made for",
}


def tls_context(broker: config.Broker) -> ssl.SSLContext | None:
    if not broker.secure:
        if broker.ca_file or broker.cert_file or broker.alpn:
            raise Refusal(f"TLS settings are given, but {broker.url} is not encrypted; write mqtts://")
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file)
    except OSError as error:
        raise Refusal(f"a certificate cannot be loaded ({error}); check ca_file, cert_file and key_file") from error
    if broker.ca_file:
        # From Python 3.13 this flag refuses an authority without a key usage, as mosquitto's manual makes them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if broker.alpn:
        context.set_alpn_protocols([broker.alpn])
    return context


def cure_for(error: ssl.SSLError) -> str | None:
    """Return the cure, or None where the handshake was only broken off, as by a broker that restarts."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return _CURES.get(error.verify_code, "set ca_file to the authority that signed the broker's certificate")
    reason = getattr(error, "reason", None) or ""
    if "WRONG_VERSION" in reason or "RECORD_LAYER" in reason:
        return "that port does not speak TLS; check the port, or write mqtt://"
    return "the broker refuses it; check the client certificate and alpn" if "ALERT" in reason else None
