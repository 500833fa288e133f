/** The calls between machines, over gRPC: to peers that share a cache, and from remote workers. */
package io.batchbus.cluster;
