"""Keys, requests to join and certificates. All but the keys are PEM text."""

import hashlib
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from nvflare.lighter.utils import Identity, generate_cert, serialize_pri_key, x509_name

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic

KEY_BITS = 3072  # FLARE signs with RSA only
AUTHORITY = Identity("Counterfoil federation")
ORGANISATION = "counterfoil"
LIFE = timedelta(days=5 * 365)
CLOCK_SKEW = timedelta(days=1)
PEM = serialization.Encoding.PEM

PublicKey = rsa.RSAPublicKey


def make_key(path: Path) -> None:
    with atomic(path) as scratch:
        scratch.touch(mode=0o600)
        scratch.write_bytes(serialize_pri_key(rsa.generate_private_key(65537, KEY_BITS)))


def read_key(path: Path) -> rsa.RSAPrivateKey:
    if path.stat().st_mode & 0o077 or path.stat().st_uid != os.getuid():
        raise CounterfoilError(f"{path} must belong to you and be closed to others. Run: chmod 600 {path}")
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise CounterfoilError(f"The key {path} is damaged.")
    return key


def make_request(name: str, key: rsa.RSAPrivateKey) -> str:
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509_name(name))
    return builder.sign(key, hashes.SHA256()).public_bytes(PEM).decode()


def read_request(path: Path) -> tuple[str, PublicKey]:
    """The name and the key in a request. Nothing else is taken from it, so a bank cannot ask for a role."""
    try:
        request = x509.load_pem_x509_csr(path.read_bytes())
        key = request.public_key()
        if request.is_signature_valid and isinstance(key, rsa.RSAPublicKey) and key.key_size >= KEY_BITS:
            return name_in(request), key
    except (ValueError, IndexError):
        pass
    raise CounterfoilError(f"{path} is not a request to join. A bank makes one with `federate init --bank NAME`.")


def make_authority(key: rsa.RSAPrivateKey) -> str:
    start = datetime.now(UTC) - CLOCK_SKEW
    certificate = generate_cert(
        AUTHORITY, AUTHORITY, key, key.public_key(), ca=True, not_valid_before=start, not_valid_after=start + LIFE
    )
    return certificate.public_bytes(PEM).decode()


def certify(name: str, key: PublicKey, authority: str, signer: rsa.RSAPrivateKey, role: str = "") -> str:
    """A certificate that lasts as long as the authority's own."""
    root = parse(authority)
    life = {"not_valid_before": root.not_valid_before_utc, "not_valid_after": root.not_valid_after_utc}
    certificate = generate_cert(Identity(name, ORGANISATION, role), AUTHORITY, signer, key, **life)
    return certificate.public_bytes(PEM).decode()


def parse(certificate: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.encode())


def name_in(signed: x509.Certificate | x509.CertificateSigningRequest) -> str:
    return str(signed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value)


def is_issued_by(certificate: str, authority: str) -> bool:
    try:
        parse(certificate).verify_directly_issued_by(parse(authority))
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def check_not_expired(certificate: str) -> None:
    if (end := parse(certificate).not_valid_after_utc) < datetime.now(UTC):
        raise CounterfoilError(f"The federation's certificates ran out on {end:%Y-%m-%d}. Found a new federation.")


def fingerprint(content: bytes) -> str:
    """128 bits of a hash, to compare over the telephone."""
    return hashlib.sha256(content).digest()[:16].hex("-", 2)


def key_fingerprint(key: PublicKey) -> str:
    return fingerprint(key.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))
