"""Liveness and readiness. Neither needs a key, calls an upstream or is audited."""

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from gateway.core.endpoints import Json
from gateway.core.redis_link import PREFIX
from gateway.request import new_id
from gateway.runtime import Gateway


def routes(gateway: Gateway) -> list[Route]:
    async def healthz(request: Request) -> JSONResponse:
        return _reply({"status": "ok"})

    async def readyz(request: Request) -> JSONResponse:
        snapshot = gateway.config.snapshot
        report: Json = {
            "status": "draining" if gateway.draining else "ok",
            "config_version": snapshot.version,
            "config_stale": bool(gateway.config.faults),
        }
        if snapshot.restart_needed:
            report["restart_needed"] = snapshot.restart_needed
        if fault := gateway.history.fault:
            report["history_fault"] = fault
        ready = not gateway.draining
        if gateway.redis and gateway.redis.fault:
            report["redis_fault"] = f"Redis {gateway.redis.fault}"
            # If Redis has ever worked, stay ready: this replica has its share of the limits to
            # serve, and a failover may be under way.
            if not gateway.redis.connections:
                ready, report["status"] = False, "misconfigured"
        if request.query_params.get("deep", "").lower() in ("true", "1"):
            report["upstreams"] = {name: _upstream(gateway, name) for name in snapshot.upstreams}
            report["redis"] = await redis_state(gateway)
        return _reply(report, 200 if ready else 503)

    return [Route("/healthz", healthz), Route("/readyz", readyz)]


async def redis_state(gateway: Gateway) -> str:
    if gateway.redis is None:
        return "off"
    return "ok" if await gateway.redis.call("EXISTS", f"{PREFIX}probe") is not None else "down"


def _upstream(gateway: Gateway, name: str) -> Json:
    error = gateway.board.of(gateway.config.snapshot.upstreams[name]).benched_for
    return {"state": "benched", "reason": error.code} if error else {"state": "ok"}


def _reply(content: Json, status: int = 200) -> JSONResponse:
    return JSONResponse(content, status, {"x-request-id": new_id()})
