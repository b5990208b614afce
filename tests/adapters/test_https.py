"""TLS on loopback, with a certificate of the test's own."""

import datetime
import ipaddress
import pickle
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import mmload
from tests.making import run_script, write_tar
from tests.storage.serving import contents, ranged, remote, rows_of, scripted


@pytest.fixture
def authority_file(tmp_path):
    """A file with a key, and a certificate for 127.0.0.1 that is its own authority."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (path := tmp_path / "authority.pem").write_bytes(secret + certificate.public_bytes(pem))
    return str(path)


@pytest.fixture
def context(authority_file):
    return ssl.create_default_context(cafile=authority_file)


@pytest.fixture
def server(authority_file, tmp_path):
    """An HTTPS server whose files are all one shard."""
    shard = write_tar(tmp_path / "0.tar", {"a.bin": b"A", "b.bin": b"B"}).read_bytes()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(authority_file)

    def answer(request):
        return ranged(request, shard) if request.path.endswith(".tar") else (404, {}, b"")

    with scripted(answer, tls) as server:
        yield server


def test_a_context_is_obeyed_and_lets_helpers_start(server, context):
    assert contents(remote(server, "0.tar", ssl=context), processes=1) == [b"A", b"B"]


def test_the_variable_names_an_authority(server, authority_file, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority_file)
    script = "import mmload, sys; print(len(mmload.Dataset(sys.argv[1])))"
    assert run_script(script, f"{server.url}/0.tar").stdout == "2\n"


def test_an_unknown_authority_is_not_waited_for(server):
    with pytest.raises(mmload.StorageError, match=r"not trusted.*SSL_CERT_FILE"):
        remote(server, "0.tar", None)


def test_a_rows_unknown_authority_is_a_dead_link(server):
    with pytest.raises(mmload.SampleError, match="not trusted"):
        contents(rows_of([f"{server.url}/0.tar"], None))


def test_a_pickled_dataset_says_that_it_lacks_its_context(server, context):
    copy = pickle.loads(pickle.dumps(remote(server, "0.tar", ssl=context)))
    with pytest.raises(mmload.StorageError, match=r'\["ssl"\].*pickling'):
        copy[0]["bin"]


def test_s3_needs_the_option_that_its_error_names(server, authority_file):
    options = {"endpoint_url": server.url}
    with pytest.raises(mmload.StorageError, match=r"not trusted.*verify"):
        mmload.Dataset("s3://b/0.tar", storage_options=options)
    options["client_kwargs"] = {"verify": authority_file}
    assert len(mmload.Dataset("s3://b/0.tar", storage_options=options)) == 2
