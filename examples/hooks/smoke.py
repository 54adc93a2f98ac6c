import httpx

from stackroll.hooks import GateQuestion, Verdict, abort, approve, hook


@hook
async def smoke(request: GateQuestion) -> Verdict:
    async with httpx.AsyncClient() as http:
        for member in request.members:
            if (new := member.attributes.new) and (reply := await http.get(new["url"])).is_error:
                return abort(f"{member.path} answered {reply.status_code}")
    return approve()


if __name__ == "__main__":
    smoke.run(queue="smoke")
