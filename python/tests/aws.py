"""S3, STS and SSO on loopback, as far as credentials need them."""

import datetime
import json
import re
import time
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import loopback

PREFIX = "train/"  # The policy allows nothing else in the bucket.


def stamp(seconds_from_now):
    then = datetime.datetime.fromtimestamp(time.time() + seconds_from_now, datetime.timezone.utc)
    return then.strftime("%Y-%m-%dT%H:%M:%SZ")


class Aws(loopback.Server):
    """A key's id tells where it came from. Signatures are left to the tests on MinIO."""

    def __init__(self, objects):
        self.objects = objects
        self.grants = []  # What was shown for each key, and the key.
        self.expired = set()
        self.faults = {}  # The error codes of each object's next reads.
        self.readers = []  # The key of each request to S3; None for an anonymous one.
        self.lifetime_s = 3600
        super().__init__(_Handler)
        self.url = f"http://localhost:{self.server_port}"

    def grant(self, kind, proof):
        self.grants.append((proof, key := f"{kind}{len(self.grants)}"))
        return key


def _xml(name, **children):
    return f"<{name}>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in children.items())}</{name}>"


class _Handler(loopback.Handler):
    def respond(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        signer = re.search(r"Credential=(\w+)", self.headers["Authorization"] or "")
        key = signer and signer[1]
        if body.startswith(b"Action="):
            status, answer = self._sts(dict(parse_qsl(body.decode())), key)
        elif url.path.startswith("/sso"):
            status, answer = self._sso(url.path, body)
        else:
            status, answer = self._s3(unquote(url.path), dict(parse_qsl(url.query)), key)
        answer = answer.encode() if isinstance(answer, str) else answer
        self.answer(status, {"ETag": '"1"'}, answer)

    def _sts(self, form, key):
        proof, action = form.get("WebIdentityToken", key), form["Action"]
        if proof == "revoked":
            return (
                400,
                f"<ErrorResponse>{_xml('Error', Code='InvalidIdentityToken')}</ErrorResponse>",
            )
        keys = _xml(
            "Credentials",
            AccessKeyId=self.server.grant(form["RoleArn"].rpartition("/")[2], proof),
            SecretAccessKey="secret",
            SessionToken="session",
            Expiration=stamp(self.server.lifetime_s),
        )
        return 200, _xml(action + "Response", **{action + "Result": keys})

    def _sso(self, path, body):
        if path.endswith("/token"):
            token = "renewed-" + json.loads(body)["refreshToken"]
            return 200, json.dumps({"accessToken": token, "tokenType": "Bearer", "expiresIn": 3600})
        keys = {
            "accessKeyId": self.server.grant("sso", self.headers["x-amz-sso_bearer_token"]),
            "secretAccessKey": "secret",
            "sessionToken": "session",
            "expiration": int(time.time() + 3600) * 1000,
        }
        return 200, json.dumps({"roleCredentials": keys})

    def _s3(self, path, query, key):
        aws, name = self.server, path.removeprefix("/data").removeprefix("/")
        aws.readers.append(key)
        if key in aws.expired or aws.faults.get(name):
            code = "ExpiredToken" if key in aws.expired else aws.faults[name].pop()
            return 400, _xml("Error", Code=code)
        if key and query.get("prefix", "").startswith(PREFIX):
            found = [each for each in sorted(aws.objects) if each.startswith(query["prefix"])]
            rows = [
                _xml("Contents", Key=escape(n), Size=len(aws.objects[n]), ETag='"1"') for n in found
            ]
            return 200, f"<ListBucketResult>{''.join(rows)}</ListBucketResult>"
        if key and name in aws.objects:
            return 200, aws.objects[name]
        return 403, _xml("Error", Code="AccessDenied")
