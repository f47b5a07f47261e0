# Samples what fair-relay.yaml releases. To try the three together, load them with noisy-neighbour.yaml.
# docs/sampler-reference.md has the other settings.
kafka: {brokers: ["127.0.0.1:9092"]}
source: {topic: events.fair, group: sampler} # the group that the relay keeps pace with
target: {topic: events.sampled}
redis: {addresses: ["127.0.0.1:6379"]}
categories:
  - {name: metrics, eventType: {header: type}, maxRate: 100}
