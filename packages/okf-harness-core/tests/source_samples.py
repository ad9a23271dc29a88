"""Small real PDF and Word files, and a web server on the loopback address."""

import io
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from okf_harness_core import OkfError


def pdf(*pages):
    """One page for each text. An empty text gives a page with only a drawing, like a scan."""
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", ""]
    objects.append("<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>")
    for text in pages:
        lines = " ".join(f"({line}) Tj T*" for line in text.splitlines())
        stream = f"BT /F 12 Tf 14 TL 72 720 Td {lines} ET" if text else "72 72 99 99 re f"
        objects.append(f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream")
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {len(objects)} 0 R"
            " /Resources << /Font << /F 3 0 R >> >> >>"
        )
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects[1] = f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>"
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF"
    return (body + table + trailer).encode()


def docx(*paragraphs):
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = "".join(f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>" for text in paragraphs)
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        document = f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
        archive.writestr("word/document.xml", document)
    return data.getvalue()


@contextmanager
def serving(routes):
    """Yields the address. A route is HTML, `(status, headers, body)`, or writes the reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            route = routes.get(self.path, (404, {}, b""))
            with suppress(OSError):
                if callable(route):
                    route(self.wfile)
                    return
                if isinstance(route, str):
                    route = 200, {"Content-Type": "text/html; charset=utf-8"}, route.encode()
                self.send_response(route[0])
                for header in ({"Content-Length": len(route[2])} | route[1]).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(route[2])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def added(workspace, name, content, **options):
    """Register a file, which is written beside the workspace."""
    path = workspace.root.parent / "inputs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return workspace.add_source(path, **options).data.source


def refusal(call, *arguments, **options):
    with pytest.raises(OkfError) as caught:
        call(*arguments, **options)
    return caught.value
