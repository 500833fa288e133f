package io.batchbus.s3;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;
import software.amazon.awssdk.auth.credentials.AwsCredentials;

/**
 * The keys for each request. The SDK renews those whose end it knows. After any other failure the
 * files are read again, so that a stream notices a new login or keys that another tool has written.
 */
final class Credentials {
  /** The keys of one request, and where they came from. */
  record Keys(AwsCredentials values, CredentialSource source) {}

  private static final ExecutorService THREADS =
      Executors.newCachedThreadPool(
          Thread.ofPlatform().name("batchbus-credentials").daemon().factory());

  private final Duration timeout;
  private @Nullable CredentialSource source;
  private @Nullable Future<Keys> pending;
  private boolean hasHadKeys;

  Credentials(Duration timeout) {
    this.timeout = timeout;
  }

  /** The SDK waits for a credential_process for ever, so another thread asks it. */
  Keys current() throws IOException {
    try {
      return request().get(timeout.toMillis(), TimeUnit.MILLISECONDS);
    } catch (TimeoutException e) {
      throw new IOException(
          source().description() + " gives no keys in time, as when a credential_process hangs", e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new BatchbusException("interrupted while waiting for the AWS credentials", e);
    } catch (ExecutionException e) {
      switch (e.getCause()) {
        case IOException failure -> throw failure;
        case RuntimeException failure -> throw failure;
        case null, default -> throw new IllegalStateException(e);
      }
    }
  }

  /** Attempts share a request that is under way, so that a slow process is started only once. */
  private synchronized Future<Keys> request() {
    if (pending == null || pending.isDone()) {
      pending = THREADS.submit(this::resolve);
    }
    return pending;
  }

  private Keys resolve() throws IOException {
    CredentialSource used = null;
    try {
      used = source();
      return new Keys(used.provider().resolveCredentials(), used);
    } catch (BatchbusException e) {
      throw e;
    } catch (RuntimeException e) {
      String why =
          "cannot get keys from %s: %s"
              .formatted(
                  used == null ? "the AWS settings" : used.description(), Failures.reason(e));
      if (used != null) {
        forget(used);
      }
      if (Failures.isTransient(e)) {
        throw new IOException(why, e);
      }
      throw new BatchbusException(
          Printable.of(why + ". Log in again, as with aws sso login, or mend the settings"), e);
    }
  }

  private synchronized CredentialSource source() throws IOException {
    if (source == null) {
      CredentialSource found = CredentialSource.find(AwsSettings.read(timeout));
      if (hasHadKeys && found.isAnonymous()) { // Another tool may be rewriting the file.
        throw new IOException("the AWS credentials that it started with have gone");
      }
      hasHadKeys = !found.isAnonymous();
      source = found;
    }
    return source;
  }

  /** Of many requests that are refused at once, only the first has an effect. */
  synchronized void forget(CredentialSource refused) {
    if (refused.equals(source)) {
      source = null;
      pending = null;
    }
  }
}
