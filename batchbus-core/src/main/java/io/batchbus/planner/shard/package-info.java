/** Divides the samples of a job between several nodes. */
package io.batchbus.planner.shard;
