"""As much of the Hugging Face Hub as `huggingface_hub` needs to upload and download, on loopback."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_token_of_the_mock"
_ROUTES = (
    r"/api/(?P<kind>model|dataset)s/(?P<repo>[^/]+/[^/]+)(?:/(?P<verb>\w+)(?:/(?P<revision>[^/]+))?)?",
    r"/(?:(?P<kind>dataset)s/)?(?P<repo>[^/]+/[^/]+)/(?P<verb>resolve)/(?P<revision>[^/]+)/(?P<path>.+)",
)


def digest(content):
    return hashlib.sha1(content).hexdigest()


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)

    def commit(self, files):
        sha = self.refs["main"] = digest(repr((len(self.commits), sorted(files.items()))).encode())
        self.commits[sha] = files
        return sha

    def files(self, revision="main"):
        return self.commits[self.refs[revision]]


class MockHub(ThreadingHTTPServer):
    """Downloads wait while `flowing` is clear, and set `asked`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.requests = {}, []
        self.flowing, self.asked = threading.Event(), threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def add(self, kind, name, folder, private=False):
        repo = self.repos[kind, name] = Repo(private)
        files = [folder] if folder.is_file() else filter(type(folder).is_file, folder.rglob("*"))
        top = folder.parent if folder.is_file() else folder
        repo.commit({file.relative_to(top).as_posix(): file.read_bytes() for file in files})
        return repo

    def environment(self, home):
        return {
            "HF_ENDPOINT": self.url,
            "HF_HUB_OFFLINE": "0",
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_LEROBOT_HOME": str(home / "lerobot"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }

    def handle_error(self, *_):
        """A client that is killed breaks its connection."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def refuse(self, status, code):
        self.reply({"error": code}, status, X_Error_Code=code, Content_Type="application/json")

    def handle_any(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        hub.requests.append((self.command, path))
        if self.command not in ("GET", "HEAD") and not known:
            return self.refuse(403, "Forbidden")
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            key = asked["type"], f"{asked['organization']}/{asked['name']}"
            status = 409 if key in hub.repos else 200
            if status == 200:
                hub.repos[key] = Repo(_is_private(asked))
                hub.repos[key].commit({})
            return self.reply({"url": f"{hub.url}/datasets/{key[1]}"}, status)
        route = next(filter(None, (re.fullmatch(each, path) for each in _ROUTES)), None)
        repo = route and hub.repos.get((route["kind"] or "model", route["repo"]))
        if not repo or (repo.private and not known):
            return self.refuse(404, "RepoNotFound")
        revision = route["revision"] or "main"
        if (sha := repo.refs.get(revision, revision)) not in repo.commits:
            return self.refuse(404, "RevisionNotFound")
        return self.answer(route, repo, sha, body)

    def answer(self, route, repo, sha, body):
        hub, files = self.server, repo.commits[sha]
        match route["verb"]:
            case None | "revision":
                siblings = [{"rfilename": name} for name in files]
                self.reply({"id": route["repo"], "sha": sha, "private": repo.private, "siblings": siblings})
            case "tree":
                self.reply(
                    [
                        {"type": "file", "path": name, "size": len(it), "oid": digest(it)}
                        for name, it in files.items()
                    ]
                )
            case "refs":
                refs = [{"name": name, "ref": name, "targetCommit": it} for name, it in repo.refs.items()]
                self.reply({"branches": refs[:1], "tags": refs[1:], "converts": []})
            case "resolve" if route["path"] not in files:
                self.refuse(404, "EntryNotFound")
            case "resolve":
                if self.command == "GET":
                    hub.asked.set()
                    hub.flowing.wait()
                self.reply(files[route["path"]], ETag=f'"{digest(files[route["path"]])}"', X_Repo_Commit=sha)
            case "preupload":
                mode = {"uploadMode": "regular", "shouldIgnore": False}
                self.reply({"files": [{"path": each["path"]} | mode for each in json.loads(body)["files"]]})
            case "commit":
                files = dict(files)
                for line in map(json.loads, body.splitlines()):
                    if line["key"] == "file":
                        files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                    elif line["key"] == "deletedFile":
                        del files[line["value"]["path"]]
                sha = repo.commit(files)
                self.reply(
                    {"commitOid": sha, "commitUrl": f"{hub.url}/datasets/{route['repo']}/commit/{sha}"}
                )
            case "tag" if self.command == "DELETE":
                self.reply({"deleted": repo.refs.pop(route["revision"])})
            case "tag":
                tag = json.loads(body)["tag"]
                self.reply({}, 200 if repo.refs.setdefault(tag, sha) == sha else 409)
            case "settings":
                repo.private = _is_private(json.loads(body))
                self.reply({})

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = handle_any  # noqa: N815


def _is_private(settings):
    return settings.get("visibility") == "private" or bool(settings.get("private"))
