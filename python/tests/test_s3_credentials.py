"""s3:// finds and renews its keys as the AWS command line does."""

import hashlib
import json
import os
import ssl
import textwrap

import pytest
import trustme

import batchbus
from aws import Aws, stamp
from processes import cli, eventually
from sources import PLAIN, png, read

ROLE = "arn:aws:iam::123456789012:role/"
SSO = """
    [profile person]
    sso_session = work
    sso_account_id = 123456789012
    sso_role_name = Person
    [sso-session work]
    sso_start_url = https://login.invalid/start
    sso_region = us-east-1
"""


@pytest.fixture
def aws(children, monkeypatch, tmp_path):
    """Every service is the stand-in, and the JVM can resolve no other host."""
    children.append(aws := Aws({f"train/set [1]/cat/{n}.png": png(n) for n in range(3)}))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    (tmp_path / "hosts").write_text("127.0.0.1 localhost\n")
    (tmp_path / ".aws/sso/cache").mkdir(parents=True)
    variables = {
        "HOME": str(tmp_path),
        "JDK_JAVA_OPTIONS": f"-Djdk.net.hosts.file={tmp_path}/hosts",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL_S3": aws.url,
        "AWS_ENDPOINT_URL_STS": aws.url,
        "AWS_ENDPOINT_URL_SSO": aws.url + "/sso",
        "AWS_ENDPOINT_URL_SSO_OIDC": aws.url + "/sso",
        "AWS_ENDPOINT_URL_SIGNIN": aws.url + "/sso",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return aws


def write(path, text):
    path.with_suffix(".new").write_text(textwrap.dedent(text))
    path.with_suffix(".new").rename(path)


def test_sso_gives_a_role_that_reads_one_prefix_at_the_profiles_endpoint(
    aws, serve, tmp_path, monkeypatch
):
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    monkeypatch.setenv("AWS_PROFILE", "reader")
    reader = f"""
    [profile reader]
    role_arn = {ROLE}reader
    source_profile = person
    endpoint_url = {aws.url}"""
    write(tmp_path / ".aws/config", reader + SSO)
    login = {"accessToken": "old", "expiresAt": stamp(-60), "refreshToken": "login"}
    login |= {"clientId": "a", "clientSecret": "b", "registrationExpiresAt": stamp(3600)}
    login |= {"region": "us-east-1", "startUrl": "https://login.invalid/start"}
    write(tmp_path / f".aws/sso/cache/{hashlib.sha1(b'work').hexdigest()}.json", json.dumps(login))
    aws.objects = {name.replace("set [1]/", ""): content for name, content in aws.objects.items()}
    aws.faults["train/cat/1.png"] = ["RequestTimeout"] * 2
    serve("s3://data/train", *PLAIN)
    del aws.objects["train/cat/2.png"]
    with pytest.warns(batchbus.SkippedSampleWarning, match="2.png: S3 answers 404"):
        assert read() == [0, 1]
    assert aws.grants == [("renewed-login", "sso0"), ("sso0", "reader1")]
    assert set(aws.readers) == {"reader1"}


def test_a_web_identity_is_renewed_before_its_keys_expire(aws, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token := tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", ROLE + "pod")
    write(token, "first")
    aws.lifetime_s = 62  # The SDK stops using keys a minute before their end.
    serve("s3://data/train/set [1]", *PLAIN, "--cache=off")
    write(token, "second")
    eventually(lambda: read() == [0, 1, 2] and dict(aws.grants).get("second") in aws.readers)
    assert aws.grants[0] == ("first", "pod0")
    assert None not in aws.readers


def test_keys_that_s3_calls_expired_are_fetched_again(aws, serve, tmp_path):
    keys = {"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "secret"}
    write(tmp_path / "keys.json", json.dumps(keys))
    write(tmp_path / ".aws/config", f"[default]\ncredential_process = cat {tmp_path}/keys.json")
    serve("s3://data/train/set [1]/", *PLAIN, "--cache=off")
    assert set(aws.readers) == {"process"}

    aws.expired.add("process")
    own_source = f"[default]\nrole_arn = {ROLE}own\nsource_profile = default"
    write(tmp_path / ".aws/credentials", "[default]\naws_access_key_id=a\naws_secret_access_key=b")
    write(tmp_path / ".aws/config", own_source)
    assert read() == [0, 1, 2]
    assert (aws.grants, aws.readers[-1]) == ([("a", "own0")], "own0")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("[default]", 'there is no AWS profile "person"'),
        (SSO, 'cannot get keys from the AWS profile "person"'),
        ("[profile person]\ncredential_process = echo SECRET", "its answer is not JSON"),
        (
            f"[profile person]\nrole_arn = {ROLE}a\nweb_identity_token_file = TOKEN",
            "answers 400 InvalidIdentityToken",
        ),
        (
            f"[profile person]\nrole_arn = {ROLE}a\ncredential_source = Ec2InstanceMetadata",
            "To allow that, set AWS_EC2_METADATA_DISABLED=false",
        ),
    ],
    ids=["no profile", "no login", "process", "web identity", "machine"],
)
def test_broken_credentials_are_an_error_and_never_anonymous(aws, tmp_path, config, words):
    write(tmp_path / "token", "revoked")
    write(tmp_path / ".aws/config", config.replace("TOKEN", str(tmp_path / "token")))
    result = cli("check", "s3://data/train", env=os.environ | {"AWS_PROFILE": "person"})
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr
    assert (aws.readers, "SECRET" in result.stderr) == ([], False)


def test_without_credentials_a_refusal_says_how_to_give_some(aws):
    result = cli("check", "s3://data/train")
    assert "403 AccessDenied for s3://data/train, with no credentials" in result.stderr
    assert set(aws.readers) == {None}


def test_a_credential_process_that_hangs_is_started_once_and_given_up(aws, tmp_path):
    """`cat` waits for its input, which the JVM holds open until it ends."""
    write(tmp_path / ".aws/config", f"[default]\ncredential_process = echo >>{tmp_path}/runs; cat")
    result = cli("serve", "s3://data/train", *PLAIN, "--stall-timeout", "3")
    assert 'profile "default" gives no keys in time' in result.stderr
    assert ((tmp_path / "runs").read_text(), aws.readers) == ("\n", [])


def test_a_private_authority_is_trusted_through_aws_ca_bundle(aws, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    aws.socket = tls.wrap_socket(aws.socket, server_side=True)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", aws.url.replace("http:", "https:"))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(bundle := tmp_path / "bundle.pem"))
    assert f"cannot read certificates from {bundle}" in cli("check", "s3://data/train").stderr
    bundle.write_bytes(trustme.CA().cert_pem.bytes() + authority.cert_pem.bytes())
    assert "403 AccessDenied" in cli("check", "s3://data/train").stderr
    assert set(aws.readers) == {None}
