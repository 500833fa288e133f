package io.batchbus.device;

import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;

/** The GPU that a stream is served on. */
public interface Accelerator {
  /** Returns the name by which every process knows it. */
  String id();

  long freeBytes();

  /** Pins that memory, and makes a pool of its size on the GPU. */
  PoolMirror mirror(MemorySegment host, Consumer<String> warn);
}
