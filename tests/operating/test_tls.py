import datetime
import ipaddress
import json
import shutil
import ssl

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.services import PrivatePostgres, PrivateRabbit
from tests.support.templates import attr, hot, outputs, simulated
from tests.support.waiting import free_port, is_listening, wait_until


def issue(folder):
    """Writes ca.pem, and cert.pem and key.pem for 127.0.0.1."""
    folder.mkdir(exist_ok=True)
    now, keys = (
        datetime.datetime.now(datetime.UTC),
        [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)],
    )
    names = [
        x509.Name.from_rfc4514_string(f"CN={name}") for name in (f"test authority {folder.name}", "127.0.0.1")
    ]
    own_extensions = (
        x509.KeyUsage(False, False, False, False, False, True, True, False, False),
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]),
    )
    for file, key, name, extension in zip(("ca.pem", "cert.pem"), keys, names, own_extensions, strict=True):
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            names[0], name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        builder = (
            builder.add_extension(x509.BasicConstraints(ca=file == "ca.pem", path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[0].public_key()), critical=False
            )
            .add_extension(extension, critical=False)
        )
        (folder / file).write_bytes(
            builder.sign(keys[0], hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").touch(0o600)
    (folder / "key.pem").write_bytes(keys[1].private_bytes(*form))
    return folder


def test_a_server_speaks_https_and_the_command_checks_its_certificate(stackroll, tmp_path):
    good, other, port = issue(tmp_path / "good"), issue(tmp_path / "other"), free_port()
    assert "cannot use" in stackroll("serve", "--tls", good / "cert.pem", other / "key.pem", code=2).stderr
    stackroll.start(
        "serve", "--no-auth", "--listen", f"127.0.0.1:{port}", "--tls", good / "cert.pem", good / "key.pem"
    )
    wait_until(lambda: is_listening(port))
    url, trusted = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=good / "ca.pem")
    assert httpx.get(f"{url}/healthz", verify=trusted, trust_env=False, timeout=60).status_code == 200
    assert stackroll.json("list", env={"STACKROLL_URL": url, "SSL_CERT_FILE": str(good / "ca.pem")}) == []
    refused = stackroll("list", env={"STACKROLL_URL": url, "SSL_CERT_FILE": str(other / "ca.pem")}, code=1)
    assert "certificate" in refused.stderr.lower()


@pytest.mark.slow
def test_the_database_and_the_broker_are_reached_over_verified_tls(stackroll, tmp_path):
    good, other, port = issue(tmp_path / "good"), issue(tmp_path / "other"), free_port()
    database = PrivatePostgres()
    for name, as_name in (("cert.pem", "server.crt"), ("key.pem", "server.key")):
        copy = shutil.copy(good / name, database.folder / "data" / as_name)
        if database.user:
            shutil.chown(copy, database.user)
    (database.folder / "data/postgresql.auto.conf").write_text("ssl = on\n")
    (database.folder / "data/pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
    files = {"cacertfile": "ca.pem", "certfile": "cert.pem", "keyfile": "key.pem"}
    config = [
        f"listeners.ssl.1 = 127.0.0.1:{port}",
        *(f"ssl_options.{k} = {good / name}" for k, name in files.items()),
    ]

    def trusting(of_database, of_broker):
        return {
            "STACKROLL_DATABASE": f"{database.url}?sslmode=verify-full&sslrootcert={of_database}/ca.pem",
            "STACKROLL_BROKER": f"amqps://guest:guest@127.0.0.1:{port}/?cafile={of_broker}/ca.pem",
        }

    template = hot({"a": simulated(value="over TLS")}, outputs=outputs(said=attr("a", "output")))
    up = ("up", "app", "-t", stackroll.write("t.json", json.dumps(template)))
    with database, PrivateRabbit(config="\n".join(config)):
        wait_until(lambda: is_listening(port))
        for authorities in ((other, good), (good, other)):
            assert "certificate" in stackroll(*up, env=trusting(*authorities), code=1).stderr.lower()
        stackroll(*up, env=trusting(good, good))
        assert stackroll.json("outputs", "app", env=trusting(good, good)) == {"said": "over TLS"}
