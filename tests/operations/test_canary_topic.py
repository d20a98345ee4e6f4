from headrace.sources import validate
from operations.monitor import canary_topic


def test_the_canary_has_no_more_replicas_than_other_topics_get():
    narrow = {"default.replication.factor": "1", "offsets.topic.replication.factor": "2"}
    givens = {"cluster.brokers": "1"}, {"cluster.brokers": "5"}, {"cluster.brokers": "5"} | narrow

    assert [canary_topic.replication_factor(validate(each)) for each in givens] == [1, 3, 2]
