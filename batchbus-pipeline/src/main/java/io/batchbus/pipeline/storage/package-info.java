/** Reads and lists files by path or URL, with retries. */
package io.batchbus.pipeline.storage;
