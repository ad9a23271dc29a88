import gzip
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from file_desk import run_tool
from omk_agent_core.tools import ToolError
from omk_coding_agent.permissions import Answer, Permissions
from omk_coding_agent.tools import web_fetch

pytestmark = pytest.mark.anyio

PAGE = "<meta charset=latin-1><script>x()</script><h1>Café</h1><a href=/b>snake_case</a>"
LONG = "".join(f"línea {n}\n" for n in range(5000))
REPLIES = {
    "/page": (200, {"content-type": "text/html"}, PAGE.encode("latin-1")),
    "/deep": (200, {"content-type": "text/html"}, b"<div>" * 2000 + b"inside"),
    "/long": (200, {"content-type": "text/plain; charset=nonsense"}, LONG.encode()),
    "/bomb": (200, {"content-encoding": "gzip"}, gzip.compress(b"a" * (8 << 20))),
    "/pdf": (200, {"content-type": "application/pdf"}, b"%PDF"),
    "/missing": (404, {}, b"no such page"),
    "/loop": (302, {"location": "/loop"}, b""),
    "/file": (302, {"location": "file:///nothing"}, b""),
    "/away": (302, {"location": "http://localhost:{port}/page"}, b""),
    "/silent": (200, {"content-length": "5"}, b""),
}


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            status, headers, body = REPLIES[self.path]
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value.format(port=server.server_port))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)
                self.rfile.read(self.path == "/silent")

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


async def fetch(server, path, permissions=None, **args):
    tool = web_fetch.web_fetch_tool(permissions or Permissions(["fetch:127.0.0.1"]))
    url = f"http://127.0.0.1:{server.server_port}{path}"
    return (await run_tool(tool, {"url": url, **args}, None)).content[0].text


async def test_html_becomes_markdown(server):
    assert await fetch(server, "/page") == "# Café\n\n[snake_case](/b)"
    assert await fetch(server, "/deep") == "inside"


async def test_nothing_is_sent_without_approval_and_a_wildcard_opens_no_private_host(server):
    for rules in ([], ["fetch"]):
        with pytest.raises(ToolError, match=r"--allow 'fetch:127\.0\.0\.1'"):
            await fetch(server, "/page", Permissions(rules))
    assert server.requests == []


async def test_a_redirect_to_another_host_asks_again(server):
    with pytest.raises(ToolError, match="fetch:localhost"):
        await fetch(server, "/away")
    assert server.requests == ["/away"]
    asked = []

    async def approve(ask):
        asked.append(ask.subject)
        return Answer("once")

    assert "[From http://localhost" in await fetch(server, "/away", Permissions(approver=approve))
    assert asked == ["127.0.0.1", "localhost"]


async def test_a_long_page_is_read_in_parts_and_a_huge_one_is_cut(server):
    first, note = (await fetch(server, "/long")).split("\n[Use offset=")
    assert LONG[len(first) :].startswith((await fetch(server, "/long", offset=len(first)))[:99])
    assert note.startswith(f"{len(first)} ")
    assert "Only the first 2.0 MB" in await fetch(server, "/bomb")


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/pdf", "application/pdf, not text"),
        ("/missing", "404.\nno such page"),
        ("/loop", "5 redirects"),
        ("/file", "not an http"),
        ("/silent", "took more than"),
    ],
)
async def test_failures_say_why(server, monkeypatch, path, reason):
    if path == "/silent":
        monkeypatch.setattr(web_fetch, "REQUEST_SECONDS", 0.1)
    with pytest.raises(ToolError, match=reason):
        await fetch(server, path)
