"""Fetching. Every connection here goes to the test's own loopback server."""

import gzip
import socket
import time

import pytest

from okf_harness_core import FetchLimits
from okf_harness_core.sources import fetch
from source_samples import pdf, refusal, serving
from wiki_pages import Wiki, codes


@pytest.fixture
def wiki(tmp_path):
    return Wiki(tmp_path / "w")


@pytest.fixture
def routes():
    return {"/page": "<p>The limit is 20.</p>"}


@pytest.fixture
def site(routes):
    with serving(routes) as address:
        yield address


def redirect(location):
    return 302, {"Location": location}, b""


def pairs(wiki):
    return [tuple(int(id_[-4:]) for id_ in edge.ids) for edge in wiki.open_revisions()]


def test_nothing_is_fetched_without_the_flag(wiki, site, routes):
    requests = []
    routes["/page"] = requests.append
    source = wiki.add_source(f"{site}/page").data.source
    assert (requests, refusal(wiki.source_text, source.id).code) == ([], "SOURCE_HAS_NO_TEXT")


def test_a_body_is_stored_as_its_type_says_after_redirects(wiki, site, routes):
    body = pdf("Annual report")
    routes["/Annual%20report"] = redirect("/files/7?x=1")
    headers = {"Content-Type": "application/pdf", "Content-Encoding": "gzip"}
    routes["/files/7?x=1"] = 200, headers, gzip.compress(body)
    source = wiki.add_source(f"{site}/Annual report#top", fetch=True).data.source
    assert (source.title, source.fetched_from) == ("Annual report", f"{site}/files/7?x=1")
    assert (source.path[-4:], (wiki.root / source.path).read_bytes()) == (".pdf", body)


def test_the_character_set_that_the_server_named_is_kept(wiki, site, routes):
    routes["/"] = 200, {"Content-Type": "text/html; charset=KOI8-R"}, "<p>План".encode("koi8-r")
    source = wiki.add_source(site, fetch=True).data.source
    assert wiki.source_text(source.id).data.content.text == "План\n"


def test_fetching_again_is_a_revision_only_if_the_text_changed(wiki, site, routes):
    def again(limit, token):
        routes["/page"] = f"<script>t={token}</script><a href='/?{token}'>The limit</a> is {limit}."
        return wiki.add_source(f"{site}/page", fetch=True).data

    first = again(20, "a")
    assert [again(20, token).source for token in "ab"] == [first.source] * 2
    assert again(50, "c").revises == first.source.id
    assert again(20, "a").action == "registered"
    assert pairs(wiki) == [(1, 2), (2, 3)]


def test_a_retracted_error_page_is_no_version_of_the_page(wiki, site, routes):
    replies = []
    for text in ("One", "Error", "Error", "One", "Two"):
        routes["/page"] = text
        replies.append(reply := wiki.add_source(f"{site}/page", fetch=True))
        if text == "Error":
            wiki.retract(reply.data.source.id)
    assert (codes(replies[2].warnings), pairs(wiki)) == (["SOURCE_RETRACTED"], [(1, 3)])


def trickle(start):
    def write(connection):
        connection.write(start)
        for _ in range(500):
            connection.write(b"x")
            time.sleep(0.01)

    return write


@pytest.mark.parametrize(
    ("route", "code"),
    [
        ((404, {}, b"Not here"), "FAILED"),
        ((200, {"Content-Length": 99}, b"cut short"), "FAILED"),
        ((200, {"Content-Encoding": "gzip"}, b"not gzip"), "FAILED"),
        (redirect("/bad"), "FAILED"),
        (redirect("http://["), "FAILED"),
        (redirect("file:///notes.txt"), "REFUSED"),
        ((200, {}, b"x" * 1001), "TOO_LARGE"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 200_000)), "TOO_LARGE"),
        (trickle(b"HTTP/1.0 200 OK\r\nSlow: "), "TIMEOUT"),
        (trickle(b"HTTP/1.0 200 OK\r\n\r\n"), "TIMEOUT"),
    ],
)
def test_a_fetch_that_goes_wrong_registers_nothing(wiki, site, routes, route, code):
    routes["/bad"] = route
    limits = FetchLimits(bytes=1000, seconds=0.15 if code == "TIMEOUT" else 60)
    urls = [f"{site}/bad"] if code == "TIMEOUT" else [f"{site}/page", f"{site}/bad"]
    assert refusal(wiki.add_sources, urls, fetch=limits).code == f"SOURCE_FETCH_{code}"
    assert wiki.sources() == []


@pytest.fixture
def network(site, monkeypatch):
    """Made-up names and addresses. Whatever is dialled, the loopback server answers."""
    names, dialled = {"public.test": [["1.2.3.4"]]}, []

    def resolve(host):
        return names[host].pop(0) if len(names[host]) > 1 else names[host][0]

    def dial(address, _port, seconds):
        dialled.append(address)
        return socket.create_connection(("127.0.0.1", int(site.rpartition(":")[2])), seconds)

    monkeypatch.setattr(fetch, "resolve", resolve)
    monkeypatch.setattr(fetch, "dial", dial)
    return names, dialled


@pytest.mark.parametrize(
    "inner",
    [
        *("127.0.0.1", "10.0.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "::1"),
        *("fd00::1", "fe80::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_a_public_server_cannot_redirect_to_a_private_address(wiki, routes, network, inner):
    names, dialled = network
    names["inner.test"] = [["1.2.3.5", inner]]
    routes["/go"] = redirect("http://inner.test/page")
    error = refusal(wiki.add_source, "http://public.test/go", fetch=True)
    assert (error.code, dialled) == ("SOURCE_FETCH_REFUSED", ["1.2.3.4"])


def test_a_name_that_turns_private_is_refused_and_a_private_start_is_not(wiki, routes, network):
    names, dialled = network
    names |= {"turning.test": [["1.2.3.4"], ["10.0.0.1"]], "inner.test": [["10.0.0.1"]]}
    routes |= {"/go": redirect("/page"), "/out": redirect("http://public.test/go")}
    error = refusal(wiki.add_source, "http://turning.test/go", fetch=True)
    assert (error.code, dialled) == ("SOURCE_FETCH_REFUSED", ["1.2.3.4"])
    source = wiki.add_source("http://inner.test/out", fetch=True).data.source
    assert source.fetched_from == "http://public.test/page"


def test_a_token_in_an_address_is_sent_but_never_stored(wiki, site, routes):
    routes["/page?access_token=hush&v=2"] = redirect("/file?X-Amz-Signature=hush")
    routes["/file?X-Amz-Signature=hush"] = "<p>The limit is 20.</p>"
    reply = wiki.add_source(f"{site}/page?access_token=hush&v=2", fetch=True)
    source = reply.data.source
    assert (source.original, source.fetched_from) == (f"{site}/page?v=2", f"{site}/file")
    assert codes(reply.warnings) == ["URL_CREDENTIALS_REMOVED"]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("/a?q=1&apiKey=hush#top", "/a?q=1#top"),
        ("/a#id_token=hush&state=1", "/a#state=1"),
        ("/a;jsessionid=hush?token=hushhushhushhush", "/a"),
        ("/a?key=AIzahush&sig=hushhushhushhush&b", "/a?b"),
        ("/a?token=USDT&key=OPS-1&", "/a?token=USDT&key=OPS-1&"),
    ],
)
def test_a_pointer_keeps_all_of_its_address_but_the_credentials(wiki, site, given, stored):
    source = wiki.add_source(site + given).data.source
    assert source.original == site + stored
    assert "hush" not in str(source) + (wiki.root / source.path).read_text()
