import re
import shlex

from tests.support.commands import ROOT


def test_the_readmes_example_does_what_its_comments_say(stackroll):
    readme = (ROOT / "README.md").read_text()
    stackroll.write("site.yaml", re.search(r"```yaml\n(.*?)```", readme, re.DOTALL)[1])
    seen = []
    for line in re.findall(r"^stackroll ((?:up|down) .*)", readme, re.MULTILINE):
        done = stackroll(*shlex.split(line, comments=True), code=int("exits 1" in line))
        pages = [page.read_text() for page in (stackroll.folder / "site").iterdir()]
        seen.append((pages, done.stderr.count("gate smoke approved")))
    assert seen == [(["v1"] * 5, 0), (["v2"] * 5, 3), (["v2"] * 5, 0), ([], 0)]
