"""The /openapi.json route, built from the forms that check requests. It needs no key."""

from collections.abc import Sequence
from functools import cache

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway import __version__
from gateway.api.messages import json_response
from gateway.api.protocol import Operation, Protocol
from gateway.core.endpoints import Json


def route(protocols: Sequence[Protocol]) -> Route:
    @cache
    def document() -> Json:
        shared: Json = {}
        paths = {
            path: _path_item(path, operation, protocol.vendor or "gateway", shared)
            for protocol in protocols
            for path, operation in protocol.paths
        }
        return {
            "openapi": "3.1.0",
            "info": {"title": "serpgate", "version": __version__},
            "paths": paths,
            "security": [{"key": []}],
            "components": {
                "schemas": shared,
                "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-API-KEY"}},
            },
        }

    async def serve(request: Request) -> Response:
        return json_response(document())

    return Route("/openapi.json", serve)


def _path_item(path: str, operation: Operation, tag: str, shared: Json) -> Json:
    """Describe one path, and put the schemas that it refers to in `shared`."""
    form, schema = operation.form, Json(type="object")
    if isinstance(form, dict):
        schema = form
    elif form:
        schema = form.model_json_schema(ref_template="#/components/schemas/{model}")
        shared |= schema.pop("$defs", {})
    needed = schema.get("required", ())
    parameters = [
        {"name": name, "in": "query", "required": name in needed, "schema": kind}
        for name, kind in schema.get("properties", {}).items()
    ]
    inputs: Json = {
        "GET": {"parameters": parameters},
        "POST": {"requestBody": {"content": {operation.media_type: {"schema": schema}}}},
    }
    responses = {"200": {"description": "What the policy allows"}}
    common = {"tags": [tag], "responses": responses | {"default": {"description": "An error"}}}
    in_path = [part[1:-1] for part in path.split("/") if part.startswith("{")]
    required = {"in": "path", "required": True, "schema": {"type": "string"}}
    item = {method.lower(): common | inputs[method] for method in operation.methods}
    return {**item, "parameters": [{"name": name, **required} for name in in_path]}
