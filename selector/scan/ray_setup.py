"""Start or join a Ray cluster."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from selector.errors import DataError, UsageError, import_extra

LOCAL = "local"
# `loopback_only` patches private parts of Ray. Before changing this, run tests/test_ray.py with the new version.
LOCAL_VERSION = "2.61"
CONNECT_SECONDS = 5


@contextlib.contextmanager
def connected(address: str, cores: int) -> Iterator[Any]:
    """Yield the `ray` module. A connection that the program already has is used as it is, and left open."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")  # of tasks that fail after the first, which is raised
    quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        if address == LOCAL:
            _check_local_version(ray.__version__)
            with loopback_only():
                ray.init(LOCAL, num_cpus=cores, resources={"TPU": 0}, include_dashboard=False, **quiet)
        else:
            _knock(address)
            ray.init(address, **quiet)
    except UsageError:
        raise
    except (OSError, RuntimeError, ValueError) as error:
        reason = " ".join(str(error).split())[:200]
        raise DataError(
            f"cannot use Ray at {address} ({reason}); check the address with `ray status`, and that the cluster runs "
            f"Ray {ray.__version__} too"
        ) from error
    if on_terminate and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray installs its own
    yield ray
    ray.shutdown()


def _check_local_version(installed: str) -> None:
    if not installed.startswith(f"{LOCAL_VERSION}."):
        raise UsageError(
            f"--ray local needs Ray {LOCAL_VERSION} to keep its cluster off the network, and this is {installed}; "
            f"run pip install 'ray=={LOCAL_VERSION}.*', or start a cluster with `ray start --head` and give --ray auto"
        )


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Nodes that are started within this listen on loopback, and try no other address.

    By default Ray finds its address by a route to 8.8.8.8. And even with the dashboard and usage statistics off, its
    API server asks cloud metadata services where it runs; no setting stops that, so that server is not started.
    """
    from unittest import mock

    from ray._private import node, ray_constants

    settings = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        mock.patch.dict(os.environ, settings),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(node.Node, "start_api_server"),
    ):
        yield


def _knock(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    if address != "auto":
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.port:
            raise UsageError(f"--ray must be local, auto or HOST:PORT, not '{address}'")
        socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
