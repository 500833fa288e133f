/** A producer's batch as a tree of tensors and values, and the bytes that it has in a block. */
package io.batchbus.batch;
