"""Software configs and deployments as plain records, which an agent may poll and update."""

import time
import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from stackroll.api.common import CallerSession, answer
from stackroll.api.heat.bodies import Body, read_body
from stackroll.api.heat.wording import timestamp
from stackroll.store.software import Kind, Record, SoftwareRecords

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


async def _records(session: CallerSession) -> SoftwareRecords:
    session.caller.require("member", "use software configs and deployments, which may hold secrets")
    store = session.engine.store
    return SoftwareRecords(store.database, store.codec, session.caller.project)


Records = Annotated[SoftwareRecords, Depends(_records)]


@router.post("/software_configs")
async def create_config(records: Records, request: Request) -> Response:
    return answer({"software_config": await _add(records, "config", await read_body(request, Config))})


@router.get("/software_configs")
async def list_configs(
    records: Records, marker: str | None = None, limit: Annotated[int | None, Query(ge=0)] = None
) -> Response:
    configs = (await records.all("config"))[::-1]
    if marker:
        last = await records.get("config", marker)
        configs = configs[configs.index(last) + 1 :] if last in configs else configs
    return answer({"software_configs": [{key: c[key] for key in _LISTED} for c in configs[:limit]]})


@router.get("/software_configs/{config_id}")
async def show_config(records: Records, config_id: str) -> Response:
    return answer({"software_config": await records.get("config", config_id)})


@router.delete("/software_configs/{config_id}", status_code=204)
async def delete_config(records: Records, config_id: str) -> Response:
    await records.remove("config", config_id)
    return Response(status_code=204)


@router.post("/software_deployments")
async def create_deployment(records: Records, request: Request) -> Response:
    deployment = await _add(records, "deployment", await read_body(request, Deployment), updated_time=None)
    return answer({"software_deployment": deployment})


@router.get("/software_deployments")
async def list_deployments(
    records: Records, server_id: Annotated[str | None, Query(pattern=_SERVER_ID)] = None
) -> Response:
    return answer({"software_deployments": await records.all("deployment", server_id)})


@router.get("/software_deployments/metadata/{server_id}")
async def show_configs_of_server(records: Records, server_id: str) -> Response:
    """In the order of their names, which is the order in which an agent runs them."""
    deployments = await records.all("deployment", server_id) if server_id.isprintable() else []
    configs = [await records.get("config", deployment["config_id"]) for deployment in deployments]
    return answer({"metadata": sorted(configs, key=lambda config: config["name"])})


@router.get("/software_deployments/{deployment_id}")
async def show_deployment(records: Records, deployment_id: str) -> Response:
    return answer({"software_deployment": await records.get("deployment", deployment_id)})


@router.put("/software_deployments/{deployment_id}")
async def update_deployment(records: Records, deployment_id: str, request: Request) -> Response:
    changes = (await read_body(request, DeploymentChange)).model_dump(exclude_unset=True)
    changes["updated_time"] = timestamp(time.time())
    changed = await records.change("deployment", deployment_id, lambda old: old | changes)
    return answer({"software_deployment": changed})


@router.delete("/software_deployments/{deployment_id}", status_code=204)
async def delete_deployment(records: Records, deployment_id: str) -> Response:
    await records.remove("deployment", deployment_id)
    return Response(status_code=204)


async def _add(records: SoftwareRecords, kind: Kind, body: Body, **more: Any) -> Record:
    now = time.time()
    record = {"id": str(uuid.uuid4()), **body.model_dump(), "creation_time": timestamp(now), **more}
    await records.add(kind, record, now)
    return record
