"""As much of the Hub's HTTP interface as the real client needs to upload and download, in memory, on loopback."""

import base64
import hashlib
import json
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from huggingface_hub.utils._http import default_client_factory

TOKEN, READ_TOKEN, USER = "hf_loopbackWriteToken", "hf_loopbackReadToken", "me"
_API = re.compile(r"/api/(model|dataset)s/([^/]+/[^/]+)(?:/([\w-]+)(?:/([^/]+)/?(.*))?)?")
_FILE = re.compile(r"/(?:(dataset)s/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")


def _oid(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Repo:
    private: bool
    refs: dict = field(default_factory=lambda: {"main": "0" * 40})
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    def files(self, revision="main"):
        return self.commits[self.refs.get(revision, revision)]


class LoopbackHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}
        self.refuses_commits = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def client(self):
        """The Hub library's own HTTP client, but that it connects here whatever host a URL names."""
        stock, port = default_client_factory(), self.server_port
        http = sys.modules[type(stock).__module__.partition(".")[0]]  # httpx or httpx2, by the library's version

        class ToLoopback(http.HTTPTransport):
            def handle_request(self, request):
                url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)
                return super().handle_request(
                    http.Request(request.method, url, headers=request.headers, stream=request.stream)
                )

        return http.Client(transport=ToLoopback(), event_hooks=stock.event_hooks, follow_redirects=True)

    def repo(self, repo_id):
        (repo,) = (repo for (_, name), repo in self.repos.items() if name == repo_id)
        return repo


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, value, status=200, **headers):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, header in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(header))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def refuse(self, status, code, **headers):
        self.reply({"error": code}, status, X_Error_Code=code, **headers)

    def do_GET(self):
        url = urlsplit(self.path)
        self.origin = f"http://{self.headers['Host']}"
        self.query = parse_qs(url.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if match := _API.fullmatch(url.path) or _FILE.fullmatch(url.path):
            kind, name, action, revision, path = (unquote(part or "") for part in match.groups())
            repo = self.server.repos.get((kind or "model", name))
            if repo is None or (repo.private and token not in (TOKEN, READ_TOKEN)):
                return self.refuse(401, "RepoNotFound")
            if action in ("commit", "branch") and token != TOKEN:
                return self.refuse(403, "Forbidden")
            return self.in_repo(repo, name, action, revision or "main", path)
        if token not in (TOKEN, READ_TOKEN):
            return self.refuse(401, "Unauthorized")
        if url.path == "/api/whoami-v2":
            return self.reply({"name": USER, "auth": {"accessToken": {"role": "write" if token == TOKEN else "read"}}})
        if url.path == "/api/repos/create":
            asked = json.loads(self.body)
            kind, name = asked.get("type") or "model", f"{asked['organization'] or USER}/{asked['name']}"
            status = 409 if (kind, name) in self.server.repos else 200
            private = bool(asked.get("private")) or asked.get("visibility") == "private"
            self.server.repos.setdefault((kind, name), Repo(private))
            return self.reply({"url": f"{self.origin}/{'datasets/' * (kind == 'dataset')}{name}"}, status)
        return self.reply({}, 200 if url.path == "/api/validate-yaml" else 404)

    do_HEAD = do_POST = do_GET

    def in_repo(self, repo, name, action, revision, path):
        if action == "branch":
            status = 409 if revision in repo.refs else 200
            repo.refs.setdefault(revision, repo.refs["main"])
            return self.reply({}, status)
        sha = repo.refs.get(revision, revision)
        if sha not in repo.commits:
            return self.refuse(404, "RevisionNotFound")
        files = repo.commits[sha]
        entries = [{"type": "file", "path": f, "size": len(data), "oid": _oid(data)} for f, data in files.items()]
        if action == "resolve":
            if path not in files:
                return self.refuse(404, "EntryNotFound", X_Repo_Commit=sha)
            return self.reply(files[path], X_Repo_Commit=sha, ETag=f'"{_oid(files[path])}"')
        if action == "tree":
            found = [entry for entry in entries if not path or entry["path"].startswith(path + "/")]
            return self.reply(found) if found or not path else self.refuse(404, "EntryNotFound")
        if action == "paths-info":
            return self.reply([entry for entry in entries if entry["path"] in parse_qs(self.body.decode())["paths"]])
        if action == "preupload":
            asked = json.loads(self.body)["files"]
            return self.reply({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in asked]})
        if action == "commit":
            return self.commit(repo, name, revision, dict(files))
        siblings = [{"rfilename": file} for file in files]
        return self.reply({"id": name, "sha": sha, "private": repo.private, "siblings": siblings})

    def commit(self, repo, name, revision, files):
        if self.server.refuses_commits:
            return self.reply({"error": "storage limit reached"}, 413)
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        sha = hashlib.sha1(f"{name} {len(repo.commits)}".encode()).hexdigest()
        answer = {"commitUrl": f"{self.origin}/{name}/commit/{sha}", "commitOid": sha}
        if "create_pr" in self.query:
            revision, answer["pullRequestUrl"] = "refs/pr/1", f"{self.origin}/{name}/discussions/1"
        repo.commits[sha], repo.refs[revision] = files, sha
        return self.reply(answer)
