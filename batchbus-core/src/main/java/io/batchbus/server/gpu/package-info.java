/** Copies finished blocks to GPUs before they are offered. */
package io.batchbus.server.gpu;
