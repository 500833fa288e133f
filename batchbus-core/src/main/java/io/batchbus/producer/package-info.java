/** Serves your own batches as a stream. Start at {@link io.batchbus.producer.BatchProducer}. */
package io.batchbus.producer;
