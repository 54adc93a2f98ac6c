"""Servers and components for the bench."""

from tests.support.bench import Bench
from tests.support.templates import group, hot


def server(**properties):
    return {"type": "Test::Server", "properties": properties}


def component(config="v1", outputs=("out",), depends_on=(), **inputs):
    """On the bench, an instance's output `out` is its config and its server."""
    return {"config": config, "inputs": inputs, "outputs": list(outputs), "depends_on": list(depends_on)}


def once(*servers):
    return {"servers": list(servers), "once": True}


def on_web(components, size=3, image=1, *, resources=None, hosting=None, **sections):
    """A group `web`, which hosts each component that `hosting` does not place."""
    hosting = dict.fromkeys(components, "web") | (hosting or {})
    resources = {"web": group(size, server(image=image))} | (resources or {})
    return hot(resources, components=components, hosting=hosting, **sections)


class HostingBench(Bench):
    """It fails the test if a script is sent to a server that does not exist, or a server goes before them."""

    def installed(self, name, key="config"):
        """By instance."""
        found = self.objects(key).items()
        return {path.rpartition("/")[2]: value for path, value in found if path.startswith(f"{name}/")}

    def claim(self, task=None):
        task = task or self.queued[0]
        if granted := super().claim(task):
            if "server" in task.properties:
                assert task.properties["server"] in self.world, f"{task.verb} {task.path} has no server"
            elif task.verb == "delete":
                left = [
                    item.path for item in self.world.values() if item.properties.get("server") == task.key
                ]
                assert not left, f"{task.path} is deleted under {left}"
        return granted
