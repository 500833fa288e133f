package io.batchbus.pipeline.stage;

import io.batchbus.pipeline.storage.Scratch;
import org.jspecify.annotations.Nullable;

/** What one thread needs to run the stages of one recipe. */
public final class StageContext implements AutoCloseable {
  private final Scratch scratch = new Scratch();
  private @Nullable PythonWorker worker;
  private long blockStartNs;

  /** The time limit of Python steps counts from here. */
  public void startBlock() {
    blockStartNs = System.nanoTime();
  }

  /** Returns how long that host's steps may still take for the block. */
  long leftNs(PythonHost of) {
    return blockStartNs + of.limit().toNanos() - System.nanoTime();
  }

  Scratch scratch() {
    return scratch;
  }

  /** Returns the thread's worker, which is forked on first use. */
  PythonWorker workerOf(PythonHost host) {
    if (worker == null) {
      worker = host.newWorker();
    }
    return worker;
  }

  @Override
  public void close() {
    if (worker != null) {
      worker.close();
    }
    scratch.close();
  }
}
