"""Every route of the application, each with a request that its schema accepts."""

import re
from dataclasses import dataclass
from datetime import date
from urllib.parse import quote

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from app.web import api, pages
from app.web.application import discover_routers
from app.web.dependencies import get_required_role


@dataclass
class Route:
    method: str
    path: str
    role: str
    operation: dict
    schemas: dict

    def __repr__(self):
        return f"{self.method} {self.path}"

    def get_field_names(self):
        """The names of all that may be sent."""
        names = {parameter["name"] for parameter in self.operation.get("parameters", ())}
        for body in self.operation.get("requestBody", {}).get("content", {}).values():
            schema = self._resolve_schema(body["schema"])
            names |= self._resolve_schema(schema.get("items", schema)).get("properties", {}).keys()
        return names

    def send_request(self, client, id=1, **values):
        """Send a request with the applicable `values`, and defaults for other required fields."""
        query = {
            parameter["name"]: self._build_example(parameter["schema"], parameter["name"], values)
            for parameter in self.operation.get("parameters", ())
            if parameter["in"] == "query" and (parameter["required"] or parameter["name"] in values)
        }
        body_arguments = {}
        for kind, body in self.operation.get("requestBody", {}).get("content", {}).items():
            example = self._build_example(body["schema"], "", values)
            body_arguments = {"json" if kind == "application/json" else "data": example}
            if kind == "multipart/form-data":
                body_arguments["files"] = {"file": ("a.csv", "date,census\n2024-03-01,5\n")}
                del example["file"]
        path = re.sub(r"\{(.*?)\}", lambda name: quote(str(values.get(name[1], id))), self.path)
        return client.request(
            self.method, path, params=query, follow_redirects=False, **body_arguments
        )

    def _resolve_schema(self, schema):
        schema = schema.get("anyOf", schema.get("oneOf", [schema]))[0]
        return (
            self._resolve_schema(self.schemas[schema["$ref"].split("/")[-1]])
            if "$ref" in schema
            else schema
        )

    def _build_example(self, schema, name, values):
        schema = self._resolve_schema(schema)
        if name in values and values[name] in schema.get("enum", [values[name]]):
            return values[name]
        if "enum" in schema or "const" in schema:
            return schema.get("enum", [schema.get("const")])[0]
        if "properties" in schema:
            property_names = {*schema.get("required", ()), *values} & schema["properties"].keys()
            return {
                name: self._build_example(schema["properties"][name], name, values)
                for name in property_names
            }
        if schema.get("type") == "array":
            return [self._build_example(schema.get("items", {}), name, values)]
        if schema.get("format") == "date":
            return date.today().isoformat()
        if schema.get("type") in ("integer", "number"):
            return int(min(max(schema.get("minimum", 1), 1), schema.get("maximum", 1)))
        placeholder = {"boolean": True, "object": {}}.get(schema.get("type"), "text")
        return "census" if name == "measure" else placeholder


def list_routes():
    schema_app = FastAPI(openapi_url=None)
    for package, prefix in ((api, "/api/v1"), (pages, "")):
        for router in discover_routers(package):
            schema_app.include_router(router, prefix=prefix)
    document = schema_app.openapi()
    return [
        Route(
            method,
            route.path_format,
            get_required_role(route.dependant),
            document["paths"][route.path_format][method.lower()],
            document["components"]["schemas"],
        )
        for route in iter_route_contexts(schema_app.routes)
        for method in sorted(route.methods - {"HEAD"})
    ]
