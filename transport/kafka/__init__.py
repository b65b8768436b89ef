"""The event log of a cluster: Apache Kafka, with Faust to run the consumers."""
