/** Who holds which block. A block is reused only when nobody has a lease on it. */
package io.batchbus.planner.lease;
