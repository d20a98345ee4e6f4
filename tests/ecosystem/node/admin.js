// The admin calls of driver.js. A group has the name of its topic.
const { ConfigResourceTypes } = require("kafkajs");

const entriesOf = (config) => Object.entries(config).map(([name, value]) => ({ name, value }));

module.exports = {
  async create_topic(admin, { topic, count, config }) {
    const topics = [{ topic, numPartitions: count, replicationFactor: 3, configEntries: entriesOf(config) }];
    if (!(await admin.createTopics({ topics, waitForLeaders: false }))) throw new Error("The topic already exists.");
  },

  async describe_topic(admin, { topic }) {
    const { topics } = await admin.fetchTopicMetadata();
    const partitions = topics.find(({ name }) => name === topic)?.partitions ?? [];
    return { replicas: partitions.sort((a, b) => a.partitionId - b.partitionId).map(({ replicas }) => replicas) };
  },

  async add_partitions(admin, { topic, count }) {
    await admin.createPartitions({ topicPartitions: [{ topic, count }] });
  },

  async alter_config(admin, { topic, config }) {
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries: entriesOf(config) }];
    await admin.alterConfigs({ resources });
  },

  async describe_config(admin, { topic }) {
    const { resources } = await admin.describeConfigs({ resources: [{ type: ConfigResourceTypes.TOPIC, name: topic }] });
    return { config: Object.fromEntries(resources[0].configEntries.map((each) => [each.configName, each.configValue])) };
  },

  async delete_records(admin, { topic, offset }) {
    await admin.fetchTopicOffsets(topic); // The next call takes the leaders for known.
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: String(offset) }] });
  },

  async list_offsets(admin, { topic }) {
    const { low, high } = (await admin.fetchTopicOffsets(topic)).find(({ partition }) => partition === 0);
    return { start: Number(low), end: Number(high) };
  },

  async delete_topic(admin, { topic }) {
    await admin.deleteTopics({ topics: [topic] });
  },

  async list_groups(admin) {
    return { groups: (await admin.listGroups()).groups.map(({ groupId }) => groupId) };
  },

  async describe_group(admin, { topic }) {
    const [group] = (await admin.describeGroups([topic])).groups;
    const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
    const { offset } = partitions.find(({ partition }) => partition === 0);
    return { state: group.state, members: group.members.length, offset: Number(offset) };
  },

  async delete_group(admin, { topic }) {
    await admin.deleteGroups([topic]).catch((failure) => {
      throw failure.groups?.[0].error ?? failure;
    });
  },
};
