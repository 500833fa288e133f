package io.batchbus.source;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import org.jspecify.annotations.Nullable;

/** One sample cannot be prepared. The message says why; the server adds which. */
public final class BadSampleException extends Exception {
  private static final long serialVersionUID = 1;

  private final transient CompletionStage<?> recovery;

  public BadSampleException(String reason) {
    this(reason, null);
  }

  public BadSampleException(String reason, @Nullable Throwable cause) {
    this(reason, cause, new CompletableFuture<>());
  }

  /** The sample is bad only until the recovery completes, such as that of its host. */
  public BadSampleException(String reason, @Nullable Throwable cause, CompletionStage<?> recovery) {
    super(reason, cause);
    this.recovery = recovery;
  }

  /** Runs that once the sample is worth another try, which may be now or never. */
  public void onRecovery(Runnable action) {
    var _ = recovery.thenRun(action);
  }
}
