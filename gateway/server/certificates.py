"""A private CA that can vouch for the given hosts and nothing else, and a certificate from it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from msgspec import Struct

# The longest that Apple's platforms accept.
VALID_DAYS = 825

_USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


class Identity(Struct, frozen=True):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self) -> bytes:
        form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self.key.private_bytes(serialization.Encoding.PEM, form, plain)


def new_authority(hosts: Sequence[str]) -> Identity:
    # A constraint binds only names of its own kind, so addresses are ruled out as well.
    addresses = [x509.IPAddress(ip_network(everything)) for everything in ("0.0.0.0/0", "::/0")]
    return _sign(
        # Unique, so that an old and a new CA can be trusted side by side.
        f"serpgate CA {x509.random_serial_number():x}"[:24],
        None,
        x509.BasicConstraints(ca=True, path_length=0),
        x509.NameConstraints(map(x509.DNSName, hosts), addresses),
        _usage("key_cert_sign", "crl_sign"),
    )


def issue(authority: Identity, hosts: Sequence[str]) -> Identity:
    return _sign(
        hosts[0],
        authority,
        x509.BasicConstraints(ca=False, path_length=None),
        x509.SubjectAlternativeName(map(x509.DNSName, hosts)),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        _usage("digital_signature"),
    )


def _usage(*granted: str) -> x509.KeyUsage:
    return x509.KeyUsage(**{usage: usage in granted for usage in _USAGES})


def _sign(name: str, issuer: Identity | None, *extensions: x509.ExtensionType) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = issuer.key if issuer else key
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    start = datetime.now(UTC) - timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=start,
        not_valid_after=start + timedelta(days=VALID_DAYS - 1),
    )
    # Python refuses a chain without these two.
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    )
    for extension in (*extensions, *identifiers):
        critical = isinstance(
            extension, x509.BasicConstraints | x509.NameConstraints | x509.KeyUsage
        )
        builder = builder.add_extension(extension, critical)
    return Identity(builder.sign(signer, hashes.SHA256()), key)
