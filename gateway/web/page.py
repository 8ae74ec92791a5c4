"""The page and its files. An import map gives each script's address the token, so nothing needs a cookie."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from fastapi import APIRouter, HTTPException, Response

_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def router(token: str) -> APIRouter:
    static = {file.name: file.read_text("utf-8") for file in (files("gateway.web") / "static").iterdir()}
    page = Template(static.pop("index.html"))
    modules = {name.removesuffix(".js"): f"/static/{name}?token={token}" for name in static if name.endswith(".js")}
    imports = json.dumps({"imports": modules})
    digest = base64.b64encode(hashlib.sha256(imports.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    routes = APIRouter(include_in_schema=False)

    @routes.get("/")
    async def index() -> Response:
        text = page.substitute(token=token, imports=imports)
        return Response(text, headers={"Content-Security-Policy": policy}, media_type="text/html")

    @routes.get("/static/{name}")
    async def file(name: str) -> Response:
        if name not in static:
            raise HTTPException(404)
        return Response(static[name], media_type=_TYPES.get(name.rpartition(".")[2]))

    return routes
