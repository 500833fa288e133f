/** Uploads rows once for all the consumers on a GPU. */
package io.batchbus.server.gpu;
