// Package protocol is Kafka's wire format on top of kmsg: framing, record batches and codecs.
package protocol
