"""HTML on standard input becomes Markdown. The argument is the charset that the server named.

A program of its own, because some pages take quadratic time and only a process can be stopped.
"""

import re
import sys

from bs4 import BeautifulSoup
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter


def to_markdown(html: bytes, charset: str) -> str:
    declared = charset or EncodingDetector.find_declared_encoding(html, is_html=True)
    soup = BeautifulSoup(html, "html.parser", from_encoding=declared or "utf-8")
    embedded = soup.find_all("img", src=re.compile("^data:"))
    for unseen in (*soup.find_all(["script", "style", "template", "svg"]), *embedded):
        unseen.extract()
    converter = MarkdownConverter(
        heading_style="ATX", escape_underscores=False, escape_asterisks=False
    )
    try:
        return converter.convert_soup(soup).strip()
    except RecursionError:  # tags that are never closed nest without end
        return soup.get_text("\n", strip=True)


if __name__ == "__main__":
    text = to_markdown(sys.stdin.buffer.read(), sys.argv[1])
    sys.stdout.buffer.write(text.encode(errors="replace"))
