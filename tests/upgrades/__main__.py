"""`python -m tests.upgrades NAME`: makes a fixture with this release. It needs Spark, for the audit's note."""

import argparse
import getpass
import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from tests.spark_jobs.running import command_of, run
from tests.upgrades.sites import EXPECTED, FIXTURES, MADE_AT_MS, OPENED_AT_MS, SECURED, Site
from tests.upgrades.story import Story
from tests.upgrades.survey import history, survey, survey_as_users


def main():
    parser = argparse.ArgumentParser("python -m tests.upgrades", description="Makes an upgrade fixture.")
    parser.add_argument("name", help="of its folder")
    fixture = FIXTURES / parser.parse_args().name
    if fixture.exists():
        sys.exit(f"{fixture} exists, and a fixture is never made again.")
    with tempfile.TemporaryDirectory(prefix="headrace-fixture-") as temporary:
        site, draft = Site(Path(temporary, "made"), MADE_AT_MS), Path(temporary, "draft")
        story = Story(site)
        story.tell()
        assert site.now_ms < OPENED_AT_MS
        _audit(site)
        _tidy(site, [temporary, sys.prefix, str(Path(__file__).parents[2]), socket.gethostname(), getpass.getuser()])
        draft.mkdir()
        site.pack(draft)
        expected = _look_at(Site.unpacked(draft, Path(temporary, "opened")))
        assert _committed_values(expected) == story.committed
        (draft / EXPECTED).write_text(_as_lines(expected) + "\n")
        shutil.copytree(draft, fixture)
    print(f"Made {fixture}.")


def _audit(site):
    """Only its note is kept. The next audit makes the tables anew."""
    run(command_of("audit", "--from", site.node, "--out", site.audit))
    note = (site.audit / "_audit.json").read_bytes()
    shutil.rmtree(site.audit)
    site.audit.mkdir()
    (site.audit / "_audit.json").write_bytes(note)


def _tidy(site, private_words):
    for name, path in site.files().items():
        if path.name == "cluster.json" or path.name.endswith(".lock"):  # No start reads them.
            path.unlink()
        elif found := [word for word in private_words if len(word) > 3 and word.encode() in path.read_bytes()]:
            sys.exit(f"{name} tells of this machine: {found}.")


def _look_at(site):
    expected = {"history": [{key: each[key] for key in ("offset", "kind")} for each in history(site)]}
    with site.cluster() as cluster:
        expected["cluster"] = survey(cluster)
    with site.cluster(SECURED) as cluster:
        return expected | {"users": survey_as_users(cluster)}


def _committed_values(expected):
    topics = expected["cluster"]["topics"] | {f"acme/{name}": it for name, it in expected["users"]["topics"].items()}
    records = {name: each["partitions"][0]["committed"] for name, each in topics.items()}
    return {name: [it["value"] and it["value"].encode() for it in own] for name, own in records.items() if own}


def _as_lines(value, indent=""):
    """JSON in which whatever is short takes one line."""
    if len(text := json.dumps(value, ensure_ascii=False)) <= 240 or not isinstance(value, dict | list):
        return text
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _as_lines(each, inner) for each in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {_as_lines(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    main()
