"""What the tests' web servers have in common."""

import http.server
import threading


class Server(http.server.ThreadingHTTPServer):
    """It answers as soon as it is made, so a subclass calls this constructor last."""

    request_queue_size = 256

    def __init__(self, handler, host="127.0.0.1", port=0):
        super().__init__((host, port), handler)
        self.url = f"http://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # A client hung up.

    def clean_up(self):
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    """A subclass has `respond`, which gets every request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.respond()

    do_HEAD = do_POST = do_GET  # noqa: N815

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def answer(self, status, headers, body):
        self.start(status, headers | {"Content-Length": len(body)})
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
