import contextlib
import gzip
import os
import signal
import socket
import subprocess
import urllib.request

from support import ENVIRONMENT, eventually, parse


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, process, port):
        self.process = process
        self.url = f"http://127.0.0.1:{port}"
        self.port = port
        self.bought = 0

    def is_listening(self):
        assert self.process.poll() is None, "the server has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def buy(self):
        """Returns the pid of the worker that answered."""
        with urllib.request.urlopen(f"{self.url}/buy", timeout=60) as response:
            self.bought += 1
            return int(response.read())

    def page(self):
        request = urllib.request.Request(f"{self.url}/metrics", headers={"Accept-Encoding": "gzip"})
        with urllib.request.urlopen(request, timeout=60) as response:
            body = response.read()
            return parse(gzip.decompress(body) if response.headers["Content-Encoding"] else body)


@contextlib.contextmanager
def serve(segment, command, *, flags=(), **variables):
    """Runs a command line, in which {port} is a free port, under shmetrics-run."""
    port = free_port()
    process = subprocess.Popen(
        ["shmetrics-run", "--segment", segment, *flags, *command.format(port=port).split()],
        env=ENVIRONMENT | {"PORT": str(port), "HOME": os.path.dirname(segment)} | variables,
        cwd=os.path.dirname(segment),
        start_new_session=True,
    )
    try:
        server = Server(process, port)
        eventually(server.is_listening)
        yield server
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
