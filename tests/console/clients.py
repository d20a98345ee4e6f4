"""What Kafka's clients do, so that the console has something to show."""

from confluent_kafka import Consumer, Producer, TopicPartition


def write(config, topic, records):
    """Each record is the arguments of `produce`."""
    producer, errors = Producer(config), []
    for each in records:
        producer.produce(topic, on_delivery=lambda error, _: errors.append(error), **each)
    assert producer.flush(30) == 0
    assert not any(errors)


def commit(config, group, topic, offsets):
    consumer = Consumer(config | {"group.id": group})
    consumer.commit(offsets=[TopicPartition(topic, *each) for each in enumerate(offsets)], asynchronous=False)
    consumer.close()


def committed(config, group, topic, partitions):
    consumer = Consumer(config | {"group.id": group})
    found = consumer.committed([TopicPartition(topic, index) for index in range(partitions)], timeout=30)
    consumer.close()
    return [each.offset for each in found]


def open_transaction(config, transactional_id, topic, value):
    producer = Producer(config | {"transactional.id": transactional_id, "transaction.timeout.ms": 300_000})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, value, partition=0)
    assert producer.flush(30) == 0
    return producer
