"""Drive stackroll with nothing but aio-pika: submit jobs, watch the events, and judge batches.

    STACKROLL_BROKER=amqp://... STACKROLL_TOKEN=... python amqp_producer.py

It creates four members, rolls out a release that it approves, then one that it aborts at the canary.
"""

import asyncio
import json
import os
import uuid

import aio_pika

PROJECT = os.environ.get("STACKROLL_PROJECT", "default")
STACK = "amqp-example"
TEMPLATE = """
heat_template_version: 2027-01-01
parameters:
  release: {type: string}
resources:
  web:
    type: OS::Heat::ResourceGroup
    properties:
      count: 4
      resource_def: {type: OS::Heat::TestResource, properties: {value: {get_param: release}}}
policies:
  web_rollout:
    type: rollout
    targets: [web]
    steps: [1, 50%]
    min_in_service: 2
    gates:
      smoke: {when: after_batch, queue: example-smoke, timeout: 1m}
outputs:
  releases: {value: {get_attr: [web, output]}}
"""


async def main():
    async with await aio_pika.connect_robust(os.environ["STACKROLL_BROKER"]) as connection:
        channel = await connection.channel()
        jobs = await channel.get_exchange("stackroll.jobs")

        async def publish(job, **properties):
            body = json.dumps({"id": str(uuid.uuid4()), **job}).encode()
            await jobs.publish(aio_pika.Message(body, delivery_mode=2, **properties), routing_key="")

        async def watch(message):
            event = json.loads(message.body)
            print("event", event["type"], event.get("subject", ""))

        async def judge(message):
            event = json.loads(message.body)
            if event["type"] == "stackroll.gate.requested":
                request = event["data"]
                healthy = all(
                    member["attributes"]["new"]["output"] != "broken" for member in request["members"]
                )
                verdict = "approve" if healthy else "abort"
                print("batch", request["batch"], "of", request["batches"], verdict)
                # The request's own token answers its gate, so a hook needs no other.
                await publish(
                    {
                        "action": "verdict",
                        "gate": request["gate"],
                        "token": request["token"],
                        "verdict": verdict,
                    }
                )
            await message.ack()

        async def run(action, **fields):
            replies = await channel.declare_queue(exclusive=True)
            job = {"action": action, "stack": STACK, "token": os.environ.get("STACKROLL_TOKEN"), **fields}
            await publish(job, reply_to=replies.name, correlation_id=action)
            async with replies.iterator(no_ack=True) as messages:
                async for message in messages:
                    reply = json.loads(message.body)
                    print("job", action, reply["status"], reply["reason"])
                    if reply["status"] != "accepted":
                        return

        events = await channel.declare_queue(exclusive=True)
        await events.bind("stackroll.events", f"*.*.{PROJECT}.{STACK}")
        await events.consume(watch, no_ack=True)
        gates = await channel.declare_queue(f"stackroll.hooks.{PROJECT}.example-smoke", durable=True)
        await gates.consume(judge)

        for release in ("v1", "v2", "broken"):
            await run("apply", template=TEMPLATE, parameters={"release": release})


if __name__ == "__main__":
    asyncio.run(main())
