import asyncio

import httpx

from stackroll.api.listening import WebServer, listen


async def test_a_request_that_outlasts_the_servers_stop_is_told_to_try_again():
    async def stuck(scope, receive, send):
        server.should_exit = True
        await asyncio.Future()

    server = WebServer(stuck)
    server.config.timeout_graceful_shutdown = 0.01
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        async with httpx.AsyncClient(trust_env=False, timeout=60) as http:
            answer, _ = await asyncio.gather(http.post(url), server.serve([listener]))
    assert answer.status_code == 503
    assert answer.json()["error"] == {"type": "unavailable", "message": "the server is stopping; try again"}
