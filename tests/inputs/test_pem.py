"""The usual PEM of an Ed25519 key is read and written without cryptography, which must agree."""

from random import Random

import pytest
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from ruflo_flywheel import BadInput
from ruflo_flywheel.common.ed25519 import SigningKey, key_id_from_pem, public_pem


def pems(key):
    return (
        key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()),
        key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo),
    )


@pytest.mark.parametrize("seed", [bytes(32), b"\xff" * 32, Random(1).randbytes(32)], ids=bytes.hex)
def test_a_key_is_read_and_written_as_cryptography_does(seed):
    theirs = Ed25519PrivateKey.from_private_bytes(seed)
    private, public = pems(theirs)
    key_id = f"ed25519:{theirs.public_key().public_bytes_raw().hex()}"
    assert SigningKey.from_seed(seed).to_pem() == private
    assert public_pem(key_id).encode() == public
    for line_end in (b"\n", b"\r\n", b"\n  "):
        assert SigningKey.from_pem(private.replace(b"\n", line_end), "It").key_id == key_id
        assert key_id_from_pem(public.replace(b"\n", line_end), "It") == key_id


@pytest.mark.parametrize(("which", "read"), [(0, SigningKey.from_pem), (1, key_id_from_pem)])
def test_what_only_looks_like_one_is_refused(which, read):
    with pytest.raises(BadInput, match="is a key for X25519"):
        read(pems(X25519PrivateKey.from_private_bytes(bytes(32)))[which], "It")
    begin, body, end = pems(Ed25519PrivateKey.from_private_bytes(bytes(32)))[which].splitlines()
    for lines in ([begin, body], [begin, body[:-4], end], [begin, body[:16], end], [begin], []):
        with pytest.raises(BadInput, match="is not a"):
            read(b"\n".join(lines), "It")
