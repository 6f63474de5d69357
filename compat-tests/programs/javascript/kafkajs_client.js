// Drives KafkaJS, with the commands that clients/others_test.go describes.

const { readFileSync } = require("node:fs");
const { ConfigResourceTypes, Kafka, Partitioners, logLevel } = require("kafkajs");

const [command, bootstrap, ...operands] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: bootstrap.split(","),
  logLevel: logLevel.WARN,
  // Standard output is for records.
  logCreator: () => (entry) => console.error(entry.log),
});

const decode = (field) => (field === "null" ? null : Buffer.from(field.slice(1), "hex"));
const encode = (bytes) => (bytes === null ? "null" : `x${bytes.toString("hex")}`);

async function connected(client) {
  await client.connect();
  return client;
}

const startProducer = (settings) => connected(kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...settings }));

async function produce(topic) {
  const producer = await startProducer({});
  for (const line of readFileSync(0, "utf8").trim().split("\n")) {
    const [partition, , timestamp, key, value, ...pairs] = line.split(" ");
    const headers = {};
    for (let i = 0; i < pairs.length; i += 2) {
      (headers[pairs[i]] ??= []).push(decode(pairs[i + 1]));
    }
    const message = { partition: Number(partition), timestamp: Number(timestamp), key: decode(key), value: decode(value), headers };
    await producer.send({ topic, compression: message.partition, messages: [message] });
  }
  await producer.disconnect();
}

async function consume(topic, groupId) {
  const consumer = await connected(kafka.consumer({ groupId, heartbeatInterval: 200, maxWaitTimeInMs: 500 }));
  process.once("SIGTERM", () => consumer.disconnect());
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      const headers = Object.entries(message.headers).flatMap(([name, values]) => [values].flat().map((value) => `${name} ${encode(value)}`));
      console.log([partition, message.offset, message.timestamp, encode(message.key), encode(message.value), ...headers].join(" "));
    },
  });
}

async function replace(oldTopic, newTopic) {
  const admin = await connected(kafka.admin());
  const { brokers } = await admin.describeCluster();
  const { resources } = await admin.describeConfigs({ resources: [{ type: ConfigResourceTypes.TOPIC, name: oldTopic, configNames: ["retention.ms"] }] });
  const configEntries = [{ name: "retention.ms", value: resources[0].configEntries[0].configValue }];
  await admin.createTopics({ topics: [{ topic: newTopic, numPartitions: 2, replicationFactor: brokers.length, configEntries }] });
  await admin.deleteTopics({ topics: [oldTopic] });
  await admin.disconnect();
}

async function transact(topic, id) {
  const start = () => startProducer({ transactionalId: id, maxInFlightRequests: 1, idempotent: true });
  const write = async (producer, value, offset) => {
    const transaction = await producer.transaction();
    await transaction.send({ topic, messages: [{ value }] });
    if (offset) {
      await transaction.sendOffsets({ consumerGroupId: id, topics: [{ topic, partitions: [{ partition: 0, offset }] }] });
    }
    return transaction;
  };
  const zombie = await start();
  await (await write(zombie, "first", "1")).commit();
  await (await write(zombie, "aborted", "2")).abort();
  const fenced = await write(zombie, "fenced");
  const successor = await start();
  const last = await write(successor, "last");
  await fenced.commit().catch((error) => {
    if (error.type !== "INVALID_PRODUCER_EPOCH") {
      throw error;
    }
    console.log("fenced");
  });
  await last.commit();
  await Promise.all([zombie.disconnect(), successor.disconnect()]);
}

({ produce, consume, replace, transact })[command](...operands);
