"""`/healthz`, `/readyz` and `/metrics`. They answer even when the database or the disk hangs."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from anyio import CapacityLimiter, to_thread
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import InfoMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from candidscan.inference.product import VERSION
from candidscan.pages.http.authentication import bearer_token, is_in_scope
from candidscan.pages.http.faults import fault_response
from candidscan.pages.http.request_log import ANSWERED, SECONDS
from candidscan.pages.site import Site
from candidscan.service.accounts.accounts import digest
from candidscan.service.monitoring.metrics import gauge, site_metrics
from candidscan.service.monitoring.readiness import CHECKS
from candidscan.service.storage.database import Unavailable
from candidscan.service.vocabulary import Role

READY_SECONDS, SCRAPE_SECONDS = 2, 5
UNCACHED = {"Cache-Control": "no-store"}
NEEDS_TOKEN = "Send CANDIDSCAN_METRICS_TOKEN, or an admin's API token, as a bearer token."
Answer = TypeVar("Answer")


class _Probe(Generic[Answer]):
    """Callers share a call that is under way, so one that hangs holds one thread and no more."""

    def __init__(self, name: str, ask: Callable[[], Answer], seconds: float) -> None:
        self.name, self._ask, self._seconds = name, ask, seconds
        self._asking: asyncio.Task[Answer | None] | None = None

    async def answer(self) -> Answer | None:
        """Return the call's result, or None if it fails or is late."""
        if self._asking is None or self._asking.done():
            own = CapacityLimiter(1)  # the requests' threads may all be waiting for the database
            self._asking = asyncio.create_task(
                to_thread.run_sync(self._attempt, abandon_on_cancel=True, limiter=own)
            )
        done, _ = await asyncio.wait([self._asking], timeout=self._seconds)
        return done.pop().result() if done else None

    def _attempt(self) -> Answer | None:
        try:
            return self._ask()
        except Exception as error:
            fields = {"check": self.name, "error": type(error).__name__}
            logging.getLogger(__name__).warning("check failed", extra=fields)
            return None


@dataclass
class _Scrape(Collector):
    of_site: list[Metric] | None

    def collect(self) -> Iterable[Metric]:
        yield InfoMetricFamily("candidscan_build", "What is installed.", {"version": VERSION})
        yield gauge("site_up", "Whether the site's figures could be read.", bool(self.of_site))
        yield from self.of_site or ()
        for of_process in (ANSWERED, SECONDS, PROCESS_COLLECTOR):
            yield from of_process.collect()


def monitoring_routes(site: Site, metrics_token: str) -> list[Route]:
    """Make the probes and `/metrics`. `metrics_token`, if not empty, opens only the last."""
    checks = [_Probe(name, partial(each, site), READY_SECONDS) for name, each in CHECKS.items()]
    figures = _Probe("metrics", partial(site_metrics, site), SCRAPE_SECONDS)

    async def ready(_request: Request) -> Response:
        passed = await asyncio.gather(*(check.answer() for check in checks))
        failed = [check.name for check, fine in zip(checks, passed, strict=True) if not fine]
        answer = {"status": "not ready" if failed else "ok", "failed": failed}
        return JSONResponse(answer, 503 if failed else 200, UNCACHED)

    async def metrics(request: Request) -> Response:
        token = bearer_token(request)
        is_scraper = token and secrets.compare_digest(digest(token), digest(metrics_token))
        if not is_scraper and (refusal := await run_in_threadpool(_unless_admin, site, token)):
            return refusal
        text = generate_latest(_Scrape(await figures.answer()))
        return Response(text, headers=UNCACHED, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return [Route("/healthz", _health), Route("/readyz", ready), Route("/metrics", metrics)]


async def _health(_request: Request) -> JSONResponse:
    """On the event loop, so that it needs no free thread."""
    return JSONResponse({"status": "ok"})


def _unless_admin(site: Site, token: str | None) -> Response | None:
    try:
        user = site.logins.bearer(token) if token else None
    except Unavailable as error:
        return fault_response(error)
    if user is None:
        return JSONResponse({"detail": NEEDS_TOKEN}, 401, {"WWW-Authenticate": "Bearer"})
    may_read = user.is_at_least(Role.ADMIN) and is_in_scope(user.scope, "GET", "/metrics")
    return None if may_read else JSONResponse({"detail": NEEDS_TOKEN}, 403)
