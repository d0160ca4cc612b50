"""`python -m jvmpods_operator`."""

from __future__ import annotations

import gc
import logging
import resource
import sys

import structlog
import uvloop
from pydantic import ValidationError

from jvmpods_api import __version__
from jvmpods_api.kube.credentials import NoCredentials, load_credentials
from jvmpods_operator.application import Operator
from jvmpods_operator.settings import Settings

_OBJECTS_PER_COLLECTION = 10_000
"""One pod is hundreds of dicts, so at the default of 700 nearly each event would start a collection."""


def configure_logging(level: str) -> None:
    """One JSON object to a line, for our own records and for those of kopf and aiohttp."""
    steps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    renderer = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*steps, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)


async def serve(settings: Settings) -> None:
    await Operator(settings, load_credentials(None, None, strict_tls=settings.strict_tls)).run()


def main() -> None:
    # Each task holds two connections, and some runtimes start a container with a soft limit of 1,024.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # What the imports have made lives for ever, and each full collection would hold up the relay to see that.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        settings = Settings()
        configure_logging(settings.log_level)
        structlog.get_logger().info("Starting", version=__version__, namespaces=list(settings.namespaces))
        uvloop.run(serve(settings))
    except (ValidationError, NoCredentials) as error:
        sys.exit(f"jvmpods-operator cannot start: {error}")


if __name__ == "__main__":
    main()
