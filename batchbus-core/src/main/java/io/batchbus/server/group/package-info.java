/** The consumers, in groups of ranks, and the delivery of blocks to them. */
package io.batchbus.server.group;
