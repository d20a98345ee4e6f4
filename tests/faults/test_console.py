"""The console while the services that it leans on are gone."""

from benchmarks.testbed import Headrace, Topics, wait_until
from tests.console.visitor import Visitor


def test_nothing_changes_unrecorded_and_an_operator_still_sees_the_cluster_without_gateways(tmp_path, name):
    def kill(role):
        for process in cluster.processes:
            if role in process.roles:
                cluster.kill(process.name)

    cluster = Headrace(tmp_path / "data", separate=True)
    cluster.start()
    try:
        topics, visitor = Topics(cluster.bootstrap), Visitor(cluster.console)
        topics.create(name)
        visitor.form_page = f"/topics/{name}/produce"
        proposal = visitor.post(visitor.form_page, value="x")

        kill("controller")
        refused = visitor.confirm(proposal)
        assert refused.alert == "Nothing was changed, because the quorum cannot record it just now."
        assert topics.end_offsets(name, 1) == [0]

        kill("gateway")
        wait_until(lambda: "The quorum has no leader within reach" in visitor.get("/").text, "the overview")
        assert [row[:2] for row in visitor.get("/topics").rows()] == [[name, "in sync"]]
        assert visitor.get(f"/topics/{name}/messages").alert.startswith("No gateway answers")
    finally:
        cluster.kill_all()
    assert "Traceback" not in cluster.log_text()
