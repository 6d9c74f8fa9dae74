"""One JSON object a line on standard error, for our logs and for the libraries'."""

import logging

import structlog


def configure_logging(level: str) -> None:
    stamp: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamp, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=stamp)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("recallq").setLevel(level.upper())
    # aiokafka logs each failed attempt, ten times a second, and at its own debug level it logs
    # records and SASL exchanges.
    logging.getLogger("aiokafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)
