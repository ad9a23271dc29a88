"""The graph page, as a file and in a browser."""

import re

import pytest

from headless import CHROMIUM, headless_tab
from wiki_pages import Wiki

MARKUP = "</script><img src=x onerror=document.title=1>{{SCRIPT}}"
LISTED = "[...document.querySelectorAll('#panel button.dot')].map((b) => b.textContent).sort()"
PANEL = "document.querySelector('#panel').textContent"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    wiki = Wiki(tmp_path_factory.mktemp("graph"))
    source, copy = wiki.source()
    wiki.page("a", f"Café herons `{MARKUP}` [b](t/b.md) [s](t/s.md)", f"title: '{MARKUP}'")
    wiki.page("t/b", "Egrets", "title: Old\ntags: [bird]\nstale_after: 2020-01-01")
    wiki.page("t/s", "Secret", f"title: Sealed\ndescription: Secret\nsources: [{source}]")
    copy.write_text("Altered.")
    return wiki.write_graph().report.html_path


def test_the_file_loads_nothing_and_holds_no_prose_of_a_sealed_page(page):
    html = page.read_text(encoding="utf-8")
    assert "Egrets" in html
    assert "Secret" not in html
    assert not re.search(r"<[^>]*\s(src|href)=\"|@import|url\(", html)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_it_searches_filters_and_previews_and_markup_stays_text(page):
    with headless_tab() as tab:

        def listed_after(selector, action):
            tab.evaluate(f"{{ const it = document.querySelector('{selector}'); {action} }}")
            return tab.evaluate(LISTED)

        tab.open(page)
        assert tab.evaluate(LISTED) == [MARKUP, "Old", "Sealed"]
        assert listed_after("input", "it.value = 'HERON cafe'; it.oninput()") == [MARKUP]
        assert listed_after("#panel .dot", "it.click()") == ["Old", "Sealed"]
        assert f"Café herons {MARKUP}" in tab.evaluate(PANEL)
        assert tab.evaluate("[document.images.length, location.hash]") == [0, "#page=a"]
        listed_after("input", "it.value = ''; it.oninput()")
        for state, title in (("sealed", "Sealed"), ("stale", "Old"), ("orphaned", MARKUP)):
            assert listed_after(f"#{state}", "it.click()") == [title]
            listed_after(f"#{state}", "it.click()")
        assert listed_after("#folder", "it.value = 't/'; it.onchange()") == ["Old", "Sealed"]

        tab.wait_for("document.body.dataset.layout === 'settled'")
        x, y = tab.evaluate("""{
          const { width, height } = canvas = document.querySelector('canvas');
          const pixels = new Uint32Array(canvas.getContext('2d').getImageData(0, 0, width, height).data.buffer);
          const at = pixels.indexOf(0xff3c2fdc);
          [at % width, Math.floor(at / width)];
        }""")  # noqa: E501
        for event in ("mousePressed", "mouseReleased"):
            tab.call("Input.dispatchMouseEvent", type=event, x=x, y=y, button="left", clickCount=1)
        assert "Sealed, so its text is withheld." in tab.evaluate(PANEL)
        assert tab.errors == []
