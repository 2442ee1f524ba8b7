"""`longthread worker`"""

import argparse
import logging
import signal
import threading

from longthread.cli.target import DATA_DIR_HELP

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", metavar="DIR", help=DATA_DIR_HELP)
    parser.add_argument("--metrics-port", type=int, metavar="P", help="serve Prometheus metrics, without a key")
    parser.add_argument("--metrics-host", default="127.0.0.1", metavar="H", help="on this address (%(default)s)")


def run(args: argparse.Namespace) -> int:
    from longthread.facade.longthread import Longthread, core_of
    from longthread.server.logs import configure_logging
    from longthread.server.metrics import Metrics
    from longthread.settings import load_settings

    settings = load_settings(data_dir=args.data_dir)
    configure_logging(settings)
    with Longthread(settings=settings, worker=False) as memory:
        core = core_of(memory)
        if args.metrics_port is not None:
            Metrics(core).listen(args.metrics_host, args.metrics_port)
        stop = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stop.set())
        core.worker.start()
        log.info("Running the jobs of %s", core.database.name)
        while not stop.wait(1):
            pass
    return 0
