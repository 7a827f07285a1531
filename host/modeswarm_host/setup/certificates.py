"""Makes a private certificate authority and the broker's certificate, as PEM."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# A Pi or a board that has booted with no clock must still get in, and nobody will be there to renew anything.
_VALID_FROM = datetime(2000, 1, 1, tzinfo=UTC)
_TERM = timedelta(days=20 * 365)
_USAGES = (
    "digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign crl_sign "
    "encipher_only decipher_only"
)


def new_authority() -> tuple[bytes, bytes]:
    """Return a new authority's certificate and key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _name("modeswarm authority")
    certificate = _begin(name, name, key, key, usage="key_cert_sign")
    certificate = certificate.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return _pem(certificate.sign(key, hashes.SHA256()), key)


def new_server(names: list[str], authority: bytes, authority_key: bytes) -> tuple[bytes, bytes]:
    key, signer = ec.generate_private_key(ec.SECP256R1()), serialization.load_pem_private_key(authority_key, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    issuer = x509.load_pem_x509_certificate(authority).subject
    certificate = _begin(_name("modeswarm broker"), issuer, key, signer, usage="digital_signature")
    # A board's TLS compares even an address as a name.
    alternatives = [*map(x509.DNSName, names), *(x509.IPAddress(ip) for name in names if (ip := as_address(name)))]
    certificate = certificate.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
    certificate = certificate.add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
    return _pem(certificate.sign(signer, hashes.SHA256()), key)


def as_der(certificate: bytes) -> bytes:
    return x509.load_pem_x509_certificate(certificate).public_bytes(serialization.Encoding.DER)


def as_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, text)])


def _begin(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
    usage: str,
) -> x509.CertificateBuilder:
    """Begin a certificate with the extensions that strict checkers ask for."""
    term = _VALID_FROM, datetime.now(UTC) + _TERM
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(term[0])
        .not_valid_after(term[1])
        .add_extension(x509.KeyUsage(**{name: name == usage for name in _USAGES.split()}), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> tuple[bytes, bytes]:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem), private
