"""Software configs and deployments."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field, field_validator

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.bodies import Body, read_body
from stackroll.service.software import Software

router = APIRouter(tags=["heat"])

_SERVER_ID = r"^[^\x00]{1,255}$"
_LISTED = ("id", "name", "group", "creation_time")


class Config(Body):
    name: str = ""
    group: str = "Heat::Ungrouped"
    config: str | dict[str, Any] | None = None
    inputs: list[dict[str, Any]] = []
    outputs: list[dict[str, Any]] = []
    options: dict[str, Any] = {}

    @field_validator("inputs", "outputs")
    @classmethod
    def _are_named(cls, listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if not all(isinstance(entry.get("name"), str) for entry in listed):
            raise ValueError("each needs a name")
        return listed


class DeploymentChange(Body):
    config_id: str = Field(default="", min_length=1)
    action: str = "INIT"
    status: Literal["IN_PROGRESS", "COMPLETE", "FAILED"] = "COMPLETE"
    status_reason: str = ""
    input_values: dict[str, Any] = {}
    output_values: dict[str, Any] | None = None


class Deployment(DeploymentChange):
    config_id: str = Field(min_length=1)
    server_id: str = Field(pattern=_SERVER_ID)


async def _software(session: CallerSession) -> Software:
    session.caller.require("member", "use software configs and deployments, which may hold secrets")
    return Software(session.engine, session.caller.project)


OfProject = Annotated[Software, Depends(_software)]


@router.post("/software_configs")
async def create_config(software: OfProject, request: Request) -> Response:
    config = await read_body(request, Config)
    return answer({"software_config": await software.add("config", config.model_dump())})


@router.get("/software_configs")
async def list_configs(
    software: OfProject, marker: str | None = None, limit: Annotated[int | None, Query(ge=0)] = None
) -> Response:
    configs = (await software.configs())[::-1]
    if marker:
        last = await software.config(marker)
        configs = configs[configs.index(last) + 1 :] if last in configs else configs
    return answer({"software_configs": [{key: c[key] for key in _LISTED} for c in configs[:limit]]})


@router.get("/software_configs/{config_id}")
async def show_config(software: OfProject, config_id: str) -> Response:
    return answer({"software_config": await software.config(config_id)})


@router.delete("/software_configs/{config_id}", status_code=204)
async def delete_config(software: OfProject, config_id: str) -> Response:
    await software.records.remove("config", config_id)
    return Response(status_code=204)


@router.post("/software_deployments")
async def create_deployment(software: OfProject, request: Request) -> Response:
    fields = (await read_body(request, Deployment)).model_dump() | {"updated_time": None}
    return answer({"software_deployment": await software.add("deployment", fields)})


@router.get("/software_deployments")
async def list_deployments(
    software: OfProject, server_id: Annotated[str | None, Query(pattern=_SERVER_ID)] = None
) -> Response:
    return answer({"software_deployments": await software.deployments(server_id)})


@router.get("/software_deployments/metadata/{server_id}")
async def show_configs_of_server(software: OfProject, server_id: str) -> Response:
    return answer({"metadata": [config for config, _ in await software.on_offer(server_id)]})


@router.get("/software_deployments/{deployment_id}")
async def show_deployment(software: OfProject, deployment_id: str) -> Response:
    return answer({"software_deployment": await software.deployment(deployment_id)})


@router.put("/software_deployments/{deployment_id}")
async def update_deployment(software: OfProject, deployment_id: str, request: Request) -> Response:
    changes = (await read_body(request, DeploymentChange)).model_dump(exclude_unset=True)
    return answer({"software_deployment": await software.change_deployment(deployment_id, changes)})


@router.delete("/software_deployments/{deployment_id}", status_code=204)
async def delete_deployment(software: OfProject, deployment_id: str) -> Response:
    await software.records.remove("deployment", deployment_id)
    return Response(status_code=204)
