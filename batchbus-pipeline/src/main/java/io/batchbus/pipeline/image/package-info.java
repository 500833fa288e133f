/** Images as a kind of sample: draws their steps, and renders them into tensors. */
package io.batchbus.pipeline.image;
