"""A stand-in for the Hugging Face Hub on loopback, with a second server for its large files."""

import hashlib
import json
import re
import threading
import time
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import loopback

PAGE = 3  # Entries in a page of a listing.
LARGE = (".parquet", ".tar", ".png")  # What git does not hold itself.


class _Server(loopback.Server):
    def __init__(self, answer):
        self.answer = answer
        self.requests = []  # The path and the header Authorization of each.
        super().__init__(_Handler)


class _Handler(loopback.Handler):
    def respond(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, headers, body = self.server.answer(self)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        elif status == 200 and (
            asked := re.match(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        ):
            start, end = int(asked[1]), min(int(asked[2] or len(body)) + 1, len(body))
            headers = headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(body)}"}
            status, body = 206, body[start:end]
        self.answer(status, headers, body)


def _error(status, code="", message="refused"):
    headers = {"X-Error-Code": code, "X-Error-Message": message}
    if status == 401:
        headers["WWW-Authenticate"] = 'Bearer realm="Authentication required", charset="UTF-8"'
    return status, headers, {"error": message}


def _entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content)}
    if path.endswith(LARGE):
        entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content)}
        content = json.dumps(entry["lfs"]).encode()
        entry["lfs"]["pointerSize"] = len(content)
    return entry | {"oid": hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()}


class Hub(_Server):
    """It has the dataset acme/pets, which was once called acme/animals."""

    def __init__(self):
        super().__init__(self._answer)
        self.files_server = _Server(self._answer_signed)
        self.commits, self.refs = {}, {}
        self.access, self.token = "public", "hf_OnlyForTests"  # Or "private", or "gated".
        self.signature = 0  # Addresses with any other have expired.
        self.limits = []  # The seconds that each next kind of request must wait: (kind, seconds).
        self.too_early = 0
        self._blobs, self._closed_until, self._lock = {}, {}, threading.Lock()

    def commit(self, files, ref="main"):
        commit = hashlib.sha1(repr((self.url, len(self.commits))).encode()).hexdigest()
        self.commits[commit], self.refs[ref] = files, commit
        return commit

    def count(self, part):
        return sum(part in path for path, _ in self.requests)

    def clean_up(self):
        self.files_server.clean_up()
        super().clean_up()

    def _answer(self, request):
        url = urlsplit(request.path)
        if "/acme/animals" in url.path:
            return 307, {"Location": request.path.replace("/animals", "/pets", 1)}, b""
        route = re.fullmatch(
            r"(?:/api|/api/resolve-cache)?/datasets/([^/]+/[^/]+)"
            r"(?:/(revision|tree|paths-info|resolve))?(?:/([^/]+))?/?(.*)",
            url.path,
        )
        if not route:
            return _error(404)
        dataset, kind, revision = route[1], route[2], unquote(route[3] or "main")
        path, query = unquote(route[4]), dict(parse_qsl(url.query))
        if refusal := self._refuse(request, dataset, kind) or self._limit(kind):
            return refusal
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return _error(404, "RevisionNotFound")
        files = self.commits[commit]
        if kind == "tree":
            return self._tree(url.path, files, path, query)
        if kind == "paths-info":
            asked = [value for key, value in parse_qsl(request.body) if key == "paths"]
            return 200, {}, [each for each in self._entries(files) if each["path"] in asked]
        if kind == "resolve" or "resolve-cache" in url.path:
            return self._resolve(request, kind, commit, path)
        siblings = {} if "expand" in query else {"siblings": [{"rfilename": n} for n in files]}
        return 200, {}, {"id": dataset, **siblings, "sha": commit}

    def _refuse(self, request, dataset, kind):
        given = request.headers["Authorization"]
        if given and given not in (f"Bearer {self.token}", "Bearer hf_Stranger"):
            return _error(401, message="Invalid credentials in Authorization header")
        is_member = given == f"Bearer {self.token}"
        if dataset != "acme/pets" or (self.access == "private" and not is_member):
            return _error(404, "RepoNotFound") if given else _error(401)
        if self.access == "gated" and kind == "resolve" and not is_member:
            return _error(403 if given else 401, "GatedRepo")
        return None

    def _limit(self, kind):
        with self._lock:
            if self.limits and self.limits[0][0] == kind:
                self._closed_until[kind] = time.monotonic() + self.limits.pop(0)[1]
            left = self._closed_until.get(kind, 0) - time.monotonic()
        if left <= 0:
            return None
        self.too_early += 1
        bucket = "resolvers" if kind == "resolve" else "api"
        return 429, {"RateLimit": f'"{bucket}";r=0;t={int(left) + 1}'}, {}

    def _entries(self, files):
        folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
        entries = [{"type": "directory", "path": f, "oid": "0" * 40, "size": 0} for f in folders]
        entries.sort(key=lambda each: each["path"])
        return entries + [_entry(*each) for each in sorted(files.items())]

    def _tree(self, own_path, files, folder, query):
        start, is_deep = f"{folder}/".lstrip("/"), query.get("recursive", "").lower() == "true"
        found = [
            each
            for each in self._entries(files)
            if each["path"].startswith(start) and (is_deep or "/" not in each["path"][len(start) :])
        ]
        if not found:
            return _error(404, "EntryNotFound")
        end = int(query.get("cursor", 0)) + PAGE
        link = f'<{self.url}{own_path}?{urlencode(query | {"cursor": end})}>; rel="next"'
        return 200, {"Link": link} if end < len(found) else {}, found[end - PAGE : end]

    def _resolve(self, request, kind, commit, path):
        if (content := self.commits[commit].get(path)) is None:
            return _error(404, "EntryNotFound")
        entry = _entry(path, content)
        mark = f'"{entry.get("lfs", entry)["oid"]}"'
        if kind != "resolve":
            return 200, {"X-Repo-Commit": commit, "ETag": mark}, content
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": mark, "X-Linked-Size": len(content)}
        if "lfs" not in entry:
            target = f"/api/resolve-cache/datasets/acme/pets/{commit}/{quote(path)}"
            return 307, headers | {"Location": target}, b""
        self._blobs[entry["oid"]] = content
        signed = urlencode({"Signature": self.signature, "range": request.headers["Range"] or ""})
        return 302, headers | {"Location": f"{self.files_server.url}/{entry['oid']}?{signed}"}, b""

    def _answer_signed(self, request):
        """An address that was asked for with a range holds only for that range."""
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        is_for_range = query.get("range", request.headers["Range"]) == request.headers["Range"]
        if query["Signature"] != str(self.signature) or not is_for_range:
            return 403, {}, b"expired"
        return 200, {"ETag": '"not the Hub\'s"'}, self._blobs[url.path[1:]]
