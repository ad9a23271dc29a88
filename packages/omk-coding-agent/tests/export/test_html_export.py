import base64
import json
import re
import shutil
import subprocess
import threading
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omk_agent_core.messages import Image, Text, Thinking, UserMessage
from omk_coding_agent.export import export_html, render_html
from omk_coding_agent.export.markup import markdown
from omk_coding_agent.redactor import Redactor
from omk_coding_agent.sessions import (
    BashExecutionMessage,
    Compaction,
    CustomMessage,
    Header,
    ModelChange,
    Session,
    SessionError,
    SessionStore,
    ThinkingLevelChange,
    UnknownEntry,
)
from session_samples import call, chat, reply, result

PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
INERT_TAGS = set(
    "html head meta title style body nav main header label input dl dt dd section details summary "
    "time div span p a b br hr em strong del code pre blockquote ol ul li table tbody tr th td img "
    "h1 h2 h3 h4 h5 h6".split()
)
INERT_ATTRIBUTES = set(
    "lang charset http-equiv content name aria-label class id type open title start rel alt".split()
)


class Page(HTMLParser):
    """Fails on any markup that could run or fetch, and collects the text."""

    def __init__(self, html):
        super().__init__()
        self.text, self.depth, self._open = "", 0, []
        self.feed(html)
        assert not self._open

    def handle_starttag(self, tag, attributes):
        assert tag in INERT_TAGS
        for name, value in attributes:
            allowed = {"href": r"#e\d+$|https?://|mailto:", "src": r"data:image/(png|gif);base64,"}
            assert name in INERT_ATTRIBUTES or re.match(allowed[name], value, re.IGNORECASE)
        if tag not in ("meta", "input", "br", "hr", "img"):
            self._open.append(tag)
            self.depth = max(self.depth, len(self._open))

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text += data if "style" not in self._open else ""


def new_session(cwd="/project"):
    return Session(Header(id="s", cwd=cwd), None)


def session_with_everywhere(text):
    session = new_session(f"/{text}")
    session.append(ModelChange(provider=text, model_id=text))
    session.append(ThinkingLevelChange(thinking_level=text))
    first = session.append_message(
        UserMessage((Text(text), Image(text, "image/png"), Image(PIXEL, text)))
    )
    session.append_message(UserMessage(text))
    session.move_to(first.id, text)
    calls = (
        call(text, text, command=text, **{f"key {text}": text}),
        call("w", path=text, content=text),
    )
    session.append_message(reply(Thinking(text), text, f"```{text}\n{text}\n```", *calls))
    session.append_message(result(text, text, name=text, is_error=True, details={"diff": text}))
    session.append_message(result("orphan", text, name=text))
    session.append_message(reply(stop_reason="error", error_message=text))
    session.append_message(BashExecutionMessage(text, text, 1))
    session.append_message(CustomMessage(text, text))
    session.append(Compaction(summary=text))
    session.append(UnknownEntry(data={text: text}))
    session.set_label(first.id, text)
    session.set_name(text)
    return session


def markup_that_would_fetch(url):
    return (
        f'"\'></title></style></code></pre><script>fetch("{url}")</script><img src="{url}">'
        f'<link rel="stylesheet" href="{url}"><iframe src="{url}"></iframe>\n\n'
        f"![picture]({url}) [run](javascript:alert(1)) <javascript:alert(1)> "
        f'[quote](<{url}" onmouseover="x>) {{policy}}'
    )


def test_markup_stays_text_in_every_place_that_holds_text():
    page = Page(render_html(session_with_everywhere(markup_that_would_fetch("http://127.0.0.1/x"))))
    assert page.text.count('<script>fetch("http://127.0.0.1/x")</script>') > 20


PIECES = "< > \" ' & ` ``` \n \n\n [ ] ( ) ! * | - # <b> <a@b.c> http://a javascript: \ud800 \0 x"


@given(st.lists(st.sampled_from([*PIECES.split(" "), " ", "|a|\n|-|\n"]), max_size=30).map("".join))
def test_any_text_gives_a_well_formed_inert_page(text):
    Page(render_html(session_with_everywhere(text)).encode().decode())


def test_markdown_is_rendered():
    html = markdown(
        "# Title\n**bold** `a<b` [site](https://a.example)\n\n3. third\n- [x] done\n\n"
        "|n|\n|-:|\n|1|\n\n```python\ndef f(): ...\n```"
    )
    for expected in (
        "<h2>Title</h2>",
        "<strong>bold</strong> <code>a&lt;b</code>",
        '<a href="https://a.example" rel="noreferrer nofollow">site</a>',
        '<ol start="3"><li>third</li></ol><ul><li>☑ done</li></ul>',
        '<td class="right">1</td>',
        '<span class="k">def</span>',
    ):
        assert expected in html


def test_a_result_is_shown_once_with_its_call_and_a_diff_is_coloured():
    session = new_session()
    session.append_message(reply(call("a", command="make"), call("b", "edit", path="f.py")))
    session.append_message(result("b", "edited", details={"diff": "@@ -1 +1 @@\n-old\n+new\n"}))
    session.append_message(result("a", "\x1b[31mbroke\x1b[0m", is_error=True))
    html = render_html(session)
    assert re.search(
        r"make.*failed.*>broke<.*f\.py.*removed\">-old.*added\">\+new", html, re.DOTALL
    )
    assert html.count("edited") == 1


def test_other_branches_are_folded_where_they_leave_and_the_outline_links_to_prompts():
    session = new_session()
    ids = chat(session, "first", "answer", "wrong turn", "oops")
    session.move_to(ids[1])
    chat(session, "right turn", "good")
    html = render_html(session)
    assert re.search(r'answer.*class="branch".*oops.*</details>.*right turn', html, re.DOTALL)
    outline = dict(re.findall(r'<a href="#(e\d+)">(.*?)</a>', html))
    assert list(outline.values()) == ["first", "right turn"]
    assert all(f'id="{anchor}"' in html for anchor in outline)


def test_deep_trees_and_deep_markdown_nest_no_deeper_than_a_browser_allows():
    session = new_session()
    for _ in range(1200):
        (fork,) = chat(session, "on")
        chat(session, "aside")
        session.move_to(fork)
    session.move_to(None)
    chat(session, "new", ">" * 3000 + "deep")
    page = Page(render_html(session))
    assert (page.depth < 60, page.text.count("on") >= 1200, "deep" in page.text) == (True,) * 3


def test_secrets_are_left_out_of_the_page_but_not_out_of_the_session():
    key = "sk-" + "Ab1" * 10
    session = session_with_everywhere(f"{key} my-own-secret token = get_token(user)")
    html = render_html(session, Redactor(["my-own-secret"]))
    assert ("Ab1" in html, "my-own-secret" in html) == (False, False)
    assert "token = get_token(user)" in Page(html).text
    assert key.encode() in session.to_jsonl()


def test_a_page_gets_a_default_name_in_a_folder_and_never_replaces_a_session(tmp_path):
    with SessionStore(tmp_path, tmp_path).create() as session:
        chat(session, "hello")
    page = export_html(session, tmp_path)
    assert page == tmp_path / f"omk-session-{session.path.stem}.html"
    assert "hello" in Page(page.read_text()).text
    with pytest.raises(SessionError, match="another name"):
        export_html(session, session.path)


# The frame shares the page's origin, so its script can report what the browser made of the page.
FRAME = """<iframe src="/page" onload="
  const page = this.contentDocument, colour = () => getComputedStyle(page.body).backgroundColor;
  const light = colour();
  page.getElementById('invert').click();
  document.body.textContent = 'REPORT' + btoa(JSON.stringify({
    light, dark: colour(), images: [...page.images].map(image => image.naturalWidth),
    active: page.querySelectorAll('script, iframe, link, [onmouseover]').length,
    shown: page.body.innerText.includes('<script>fetch('),
  }));
"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_the_page_is_styled_shows_markup_as_text_and_fetches_nothing(tmp_path):
    asked, pages = [], {"/frame": FRAME}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        session = session_with_everywhere(markup_that_would_fetch(f"{url}/fetched"))
        session.append_message(UserMessage((Image(PIXEL, "image/gif"),)))
        pages["/page"] = render_html(session)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        options = [
            *("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"),
            *("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
            f"--user-data-dir={tmp_path}",
        ]
        browser = subprocess.run(
            ["chromium", *options, "--dump-dom", f"{url}/frame"],
            capture_output=True,
            text=True,
            timeout=90,
        )
        server.shutdown()

    assert json.loads(base64.b64decode(re.search(r"REPORT([\w+/=]+)", browser.stdout)[1])) == {
        "light": "rgb(253, 253, 252)",
        "dark": "rgb(22, 24, 29)",
        "images": [1],
        "active": 0,
        "shown": True,
    }
    assert set(asked) - {"/favicon.ico"} == {"/frame", "/page"}
