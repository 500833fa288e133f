/** Arrow files, and the folders that Hugging Face's {@code save_to_disk} writes. */
package io.batchbus.pipeline.source.arrow;
