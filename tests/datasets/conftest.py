import functools
import http.server
import threading

import pooch
import pytest


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """No test may ask a publisher's server for anything."""
    download = pooch.HTTPDownloader.__call__

    def guarded(self, url, *arguments):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return download(self, url, *arguments)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and no default data folder."""
    monkeypatch.setenv("CONCEPTLEAK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CONCEPTLEAK_DATA", raising=False)
    return tmp_path / "cache"


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requests.append(self.path)

    def log_error(self, *_):
        pass

    def copyfile(self, source, target):
        content = source.read()
        target.write(content[: len(content) // 2] if self.server.breaks_off else content)


@pytest.fixture
def serve():
    """Serve a folder on loopback: `server = serve(folder)`, with `.url` and `.requests`."""
    servers = []

    def start(folder, breaks_off=False):
        handler = functools.partial(_Handler, directory=str(folder))
        server = http.server.HTTPServer(("127.0.0.1", 0), handler)
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.requests, server.breaks_off = [], breaks_off
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
