package io.batchbus.server.pool;

import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.planner.plan.Capacity;
import io.batchbus.protocol.PoolLayout;

/** The shared memory that a stream's blocks lie in. */
public sealed interface Pool extends Capacity, AutoCloseable permits RowPool, ExtentPool {
  /** The server and each job map the whole pool, so it keeps to a small part of any ulimit -v. */
  long MAX_DEFAULT_BYTES = Math.min(16L << 30, ProcessLimits.of("address space") / 16);

  long MAX_REPLAY_BYTES = 256 << 20;

  /** Growing stops short of the last free memory, where the kernel starts to kill. */
  long HEADROOM_BYTES = 64 << 20;

  PoolLayout layout();

  long fileBytes();

  /** Returns the descriptor that consumers get. */
  Descriptor readOnly();

  Descriptor writable();

  long reservedBytes();

  @Override
  void close();
}
