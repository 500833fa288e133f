/** Reads a stream as a DJL dataset, and serves a DJL dataset as a stream. */
package io.batchbus.djl;
