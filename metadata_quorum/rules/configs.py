"""Changes the settings of topics and brokers."""

from collections.abc import Mapping

from pydantic import BaseModel

from headrace_core.configs import LIST_SETTINGS, Configs
from headrace_core.dotted import split_list
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import AlterConfigsRequest, ConfigChange, ConfigOperation, Outcome
from headrace_core.generated.metadata_pb2 import BrokerConfigured, MetadataRecord, TopicConfigured
from headrace_core.metadata.changes import apply_records
from headrace_core.metadata.image import ALL_BROKERS, MetadataImage, Overrides
from metadata_quorum.rules.decision import Decision, attempt_each, checked_size
from metadata_quorum.rules.draft import Draft
from metadata_quorum.rules.topic_policy import TopicPolicy

_MAX_VALUE_BYTES = 32_767  # What DescribeConfigs can carry.


def decide_alter_configs(
    image: MetadataImage, configs: Configs, request: AlterConfigsRequest
) -> Decision[list[Outcome]]:
    records: list[MetadataRecord] = []

    def alter(change: ConfigChange) -> None:
        configure = _configure_topic if change.HasField("topic_id") else _configure_broker
        if (record := configure(image, configs, change)) is not None:
            records.append(checked_size(record))

    outcomes = attempt_each(request.changes, alter)
    return Decision([] if request.validate_only else records + _new_minimums(image, configs, records), outcomes)


def _configure_topic(image: MetadataImage, configs: Configs, change: ConfigChange) -> MetadataRecord | None:
    topic = image.topics.get(change.topic_id)
    if topic is None:
        raise Refusal(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic.")
    edited = _edited(topic.overrides, change, configs.of_topic(image, topic.overrides))
    if configs.check_topic(image, edited).diskless_enable != topic.is_diskless:
        raise Refusal(ErrorCode.INVALID_CONFIG, "'diskless.enable' is fixed when a topic is created.")
    TopicPolicy(image, configs).check_settings(name for name, _ in edited.items() - set(topic.overrides))
    if edited == dict(topic.overrides):
        return None
    return MetadataRecord(topic_configured=TopicConfigured(topic_id=topic.id, configs=edited))


def _configure_broker(image: MetadataImage, configs: Configs, change: ConfigChange) -> MetadataRecord | None:
    broker_id = change.broker_id
    if broker_id != ALL_BROKERS and not (broker_id in image.nodes and image.nodes[broker_id].is_broker):
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no broker {broker_id}.")
    present = image.broker_overrides.get(broker_id, ())
    edited = _edited(present, change, configs.of_broker(image, broker_id))
    configs.check_broker(image, broker_id, edited)
    if edited == dict(present):
        return None
    return MetadataRecord(broker_configured=BrokerConfigured(broker_id=broker_id, configs=edited))


def _edited(present: Overrides, change: ConfigChange, in_effect: BaseModel) -> Mapping[str, str]:
    edited = {} if change.replace else dict(present)
    for edit in change.edits:
        if edit.operation == ConfigOperation.CONFIG_OPERATION_DELETE:
            edited.pop(edit.name, None)
        elif edit.operation == ConfigOperation.CONFIG_OPERATION_SET:
            edited[edit.name] = edit.value
        elif edit.name in LIST_SETTINGS:
            items, named = split_list(getattr(in_effect, edit.name.replace(".", "_"), "")), split_list(edit.value)
            excluded = set(named) if edit.operation == ConfigOperation.CONFIG_OPERATION_SUBTRACT else set()
            edited[edit.name] = ",".join(item for item in dict.fromkeys(items + named) if item not in excluded)
        else:
            raise Refusal(ErrorCode.INVALID_CONFIG, f"The setting {edit.name[:100]!r} is not a list.")
        if len(edited.get(edit.name, "").encode()) > _MAX_VALUE_BYTES:
            raise Refusal(ErrorCode.INVALID_CONFIG, f"A setting's value has at most {_MAX_VALUE_BYTES} bytes.")
    return edited


def _new_minimums(image: MetadataImage, configs: Configs, records: list[MetadataRecord]) -> list[MetadataRecord]:
    """A partition carries its own minimum ISR, which follows from the settings."""
    configured, delta = apply_records(image, records, image.offset, image.entry_hash)
    draft = Draft(configured, configs)
    if delta.has_configured_brokers:
        draft.change_all()
    else:
        for topic_id in delta.configured_topics:
            draft.settle_topic(configured.topics[topic_id])
    return draft.records
