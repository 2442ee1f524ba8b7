"""`longthread serve`"""

import argparse
import errno
import socket
import sys

from longthread.cli.target import DATA_DIR_HELP
from longthread.errors import ConfigurationError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="the address to listen on (%(default)s)")
    parser.add_argument(
        "--port", type=int, default=8765, metavar="P", help="the port (%(default)s); 0 picks a free one"
    )
    parser.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)


def run(args: argparse.Namespace) -> int:
    with _bind(args.host, args.port) as listener:
        import uvicorn

        from longthread.facade.longthread import Longthread
        from longthread.server.app import create_app

        with Longthread(args.data_dir) as memory:
            memory.prepare()
            host = f"[{args.host}]" if ":" in args.host else args.host
            url = f"http://{host}:{listener.getsockname()[1]}"
            print(f"Serving {memory.settings.data_dir} at {url} (API docs: {url}/docs)", file=sys.stderr, flush=True)
            config = uvicorn.Config(create_app(memory), log_level="warning", timeout_graceful_shutdown=10)
            uvicorn.Server(config).run([listener])
    return 0


def _bind(host: str, port: int) -> socket.socket:
    """Before anything else, so that a port in use costs no wait and leaves nothing behind."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigurationError(
                f"Port {port} is in use. Stop what holds it, or choose another with --port."
            ) from None
        cause = getattr(error, "strerror", None) or error
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {cause}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # inherited; without it small answers wait 40 ms
    return listener
