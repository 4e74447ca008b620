"""Stand-ins for a PACS on loopback, which answer each object as the test says."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification

from candidscan.service.pacs.sending.c_store import CLASSES


@dataclass
class Peer:
    answer: object
    url: str = ""
    entity: AE | None = None
    seen: list = field(default_factory=list)


@contextmanager
def storage_node(kinds=tuple(CLASSES), *, tls=None, **context):
    """`answer` gives the status for pynetdicom's event. It has seen every dataset sent to it."""
    peer, ae = Peer(lambda _: 0), AE("PACS")
    peer.entity, ae.require_called_aet = ae, True
    for each in (Verification, *(CLASSES[kind] for kind in kinds)):
        ae.add_supported_context(each, **context)

    def store(event):
        peer.seen.append(event.dataset)
        return peer.answer(event)

    handlers = [(evt.EVT_C_STORE, store)]
    server = ae.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers, ssl_context=tls)
    peer.url = f"{'dicom-tls' if tls else 'dicom'}://PACS@127.0.0.1:{server.server_address[1]}"
    try:
        yield peer
    finally:
        ae.shutdown()


@contextmanager
def web_service(*, tls=None):
    """`answer` gives a status (None hangs up), headers and a body. It sees requests' headers."""
    peer = Peer(lambda: (200, {}, ""))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            peer.seen.append(self.headers)
            status, headers, body = peer.answer()
            if status is None:
                return
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        peer.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/dicom-web"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield peer
        finally:
            server.shutdown()
