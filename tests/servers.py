"""Loopback servers that stand in for the web, the Hugging Face Hub and an FTP site."""

import base64
import contextlib
import fnmatch
import hashlib
import ipaddress
import json
import posixpath
import re
import socket
import ssl
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

PAGE = 1000  # entries in a page of the Hub's listings
HANG_UP = object()  # a fault: the connection is closed without an answer


class Files(BaseHTTPRequestHandler):
    """Serves the site's files by name, whatever the query. It has no HEAD."""

    def do_GET(self):
        if not self.fails():
            self.answer(unquote(urlsplit(self.path).path)[1:])

    def fails(self):
        site = self.server
        site.requests.append((self.path, self.headers))
        status = site.fault(len(site.requests))
        if status and status is not HANG_UP:
            self.send(status, b"", site.error_headers)
        return bool(status)

    def answer(self, name):
        if name in self.server.moved:
            return self.send(302, b"", {"Location": self.server.moved[name]} | self.server.cookies.get(name, {}))
        self.send_file(self.server.files, name)

    def send_file(self, files, name):
        if name not in files:
            return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})
        data = files[name]
        headers = {"ETag": f'"{self.server.tag(data)}"'}
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not (span and self.server.has_ranges):
            return self.send(200, data, headers)
        start = int(span[1])
        body = data[start : int(span[2] or len(data)) + 1]
        if not body:
            return self.send_error(416)
        self.send(206, body, headers | {"Content-Range": f"bytes {start}-{start + len(body) - 1}/{len(data)}"})

    def send(self, status, body, headers):
        site = self.server
        sent = body[: site.limit(len(site.requests))]
        site.sent += len(sent)
        self.send_response(status)
        framing = {"Transfer-Encoding": "chunked"} if site.is_chunked else {"Content-Length": len(body)}
        for header in (headers | framing).items():
            self.send_header(*header)
        self.end_headers()
        if site.is_chunked:
            sent = b"%x\r\n%b" % (len(body), sent) + b"\r\n0\r\n\r\n" * (sent == body)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(sent)

    def log_message(self, *_):
        pass


class Hub(Files):
    """The site's files are the main branch of the dataset repository `org/set`. It answers as the Hub's API does."""

    def answer(self, name):
        found = re.fullmatch(r"(?:api/)?datasets/org/set(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", name)
        if not found:
            return self.send(404, b"", {"X-Error-Code": "RepoNotFound"})
        action, revision, path = found.groups()
        head = self.head()
        files = self.server.history.get(head if revision in (None, "main") else revision)
        if files is None:
            return self.send(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if action == "resolve":
            return self.send_file(files, path)
        if action == "tree":
            return self.send_tree(files, path)
        self.send_json({"id": "org/set", "sha": head if revision in (None, "main") else revision})

    def head(self):
        files = dict(self.server.files)
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.server.history[commit] = files
        return commit

    def send_tree(self, files, folder):
        query = dict(parse_qsl(urlsplit(self.path).query.lower()))
        entries = {}
        for path, data in files.items():
            entries[path] = {"type": "file", "path": path, "size": len(data), "oid": self.server.tag(data)}
            for parent in map(str, PurePosixPath(path).parents[:-1]):
                entries[parent] = {"type": "directory", "path": parent, "oid": "0"}
        below = sorted(path for path in entries if path.startswith(posixpath.join(folder, "")))
        if folder and not below:
            return self.send(404, b"", {"X-Error-Code": "EntryNotFound"})
        listed = [entries[path] for path in below if query["recursive"] == "true" or posixpath.dirname(path) == folder]
        start = int(query.get("cursor", 0))
        following = f"{self.server.url}{urlsplit(self.path).path}?{urlencode(query | {'cursor': start + PAGE})}"
        link = {"Link": f'<{following}>; rel="next"'} if start + PAGE < len(listed) else {}
        self.send_json(listed[start : start + PAGE], link)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.fails():
            return
        if "/preupload/" in self.path:
            paths = [file["path"] for file in json.loads(body)["files"]]
            modes = [{"path": path, "uploadMode": "regular", "shouldIgnore": self.ignores(path)} for path in paths]
            return self.send_json({"files": modes})
        if "/commit/" not in self.path:
            return self.send_json([])
        lines = [json.loads(line) for line in body.splitlines()]
        for line in lines:
            if line["key"] == "file":
                self.server.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del self.server.files[line["value"]["path"]]
        self.server.commits += 1
        head = self.head()
        self.send_json({"commitUrl": f"{self.server.url}/datasets/org/set/commit/{head}", "commitOid": head})

    def ignores(self, path):
        patterns = self.server.files.get(".gitignore", b"").decode().split()
        return any(fnmatch.fnmatch(part, pattern) for part in path.split("/") for pattern in patterns)

    def send_json(self, value, headers=None):
        self.send(200, json.dumps(value).encode(), {"Content-Type": "application/json"} | (headers or {}))


class Site(ThreadingHTTPServer):
    """`fault` gives the error status for the n-th request, and `limit` the bytes after which it is dropped."""

    def __init__(self, handler=Files):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.moved, self.requests = {}, {}, []
        self.error_headers, self.cookies, self.history = {}, {}, {}
        self.sent = self.commits = 0
        self.has_ranges, self.is_chunked = True, False
        self.fault = self.limit = lambda n: None
        self.tag = lambda data: hashlib.sha1(data).hexdigest()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class SecureSite(Site):
    """Speaks both HTTPS and HTTP on one port, so that only the scheme tells two of its URLs apart."""

    def __init__(self, certificate):
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificate)
        super().__init__()
        self.secure_url = self.url.replace("http:", "https:")

    def finish_request(self, request, address):
        if request.recv(1, socket.MSG_PEEK) != b"\x16":  # which starts a TLS handshake
            return super().finish_request(request, address)
        with self._context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, address)


def write_certificate(path):
    """Write a key, and a certificate for the loopback address that is signed with it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=loopback")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2120, 1, 1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))


@contextlib.contextmanager
def ftp_server(root, refuses):
    """Yield the URL of a folder. `refuses` says whether the listing of a path fails this time."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

        def ftp_MLSD(self, path):
            return self.respond("451 Local error in processing.") if refuses(path) else super().ftp_MLSD(path)

    Handler.authorizer.add_user("me", "SECRET", str(root), perm="elradfmw")
    server, stop = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield f"ftp://me:SECRET@127.0.0.1:{server.address[1]}"
    finally:
        stop.set()
        thread.join()
