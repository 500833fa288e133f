package io.batchbus.cluster;

import io.batchbus.pipeline.spec.Address;
import io.batchbus.text.Printable;
import io.grpc.CallOptions;
import io.grpc.ClientInterceptors;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import javax.net.ssl.SSLException;

/** Calls one {@link RpcServer}. Any thread may use it. */
final class RpcClient implements AutoCloseable {
  /** A call has failed. It is a refusal if trying again cannot help. */
  static final class Failure extends Exception {
    private static final long serialVersionUID = 1;
    final boolean isRefusal;

    Failure(String reason, boolean isRefusal) {
      super(Printable.of(reason));
      this.isRefusal = isRefusal;
    }
  }

  final Address address;
  private final Credentials credentials;
  private final String release;
  private volatile ManagedChannel channel;

  RpcClient(Address address, Credentials credentials, String release) {
    RpcFormat.setUp();
    this.address = address;
    this.credentials = credentials;
    this.release = release;
    channel = open();
  }

  private ManagedChannel open() {
    try {
      return Grpc.newChannelBuilder(
              "dns:///" + URLEncoder.encode(address.toString(), StandardCharsets.UTF_8),
              credentials.forClient())
          .proxyDetector(_ -> null)
          .disableServiceConfigLookUp()
          .disableRetry()
          .maxInboundMessageSize(RpcFormat.MAX_MESSAGE_BYTES)
          .maxInboundMetadataSize(RpcFormat.MAX_HEADER_BYTES)
          .build();
    } catch (IllegalArgumentException e) {
      throw Credentials.badTls(e);
    }
  }

  byte[] call(RpcFormat.Call call, Map<String, String> settings, byte[] request, Duration timeout)
      throws Failure {
    Metadata headers = new Metadata();
    headers.put(RpcFormat.TOKEN, credentials.token);
    headers.put(RpcFormat.VERSION, release);
    headers.put(RpcFormat.SETTINGS, RpcFormat.encode(settings));
    try {
      return ClientCalls.blockingUnaryCall(
          ClientInterceptors.intercept(channel, MetadataUtils.newAttachHeadersInterceptor(headers)),
          call.method(),
          CallOptions.DEFAULT.withDeadlineAfter(timeout),
          request);
    } catch (StatusRuntimeException e) {
      throw failure(e);
    }
  }

  private static Failure failure(StatusRuntimeException e) {
    Status status = e.getStatus();
    if (status.getCode() == Status.Code.PERMISSION_DENIED) {
      return new Failure(String.valueOf(status.getDescription()), true);
    }
    if (causes(e)
        .anyMatch(
            cause ->
                cause instanceof CertificateException
                    || (cause instanceof SSLException
                        && !cause.toString().matches("(?is).*(closed|timed out|reset).*")))) {
      return new Failure(
          "TLS failed: %s. Give both --tls, with a certificate that names that address"
              .formatted(innermost(e)),
          true);
    }
    if (status.getCode() == Status.Code.DEADLINE_EXCEEDED) {
      return new Failure("it does not answer", false);
    }
    String reason = e.getCause() == null ? String.valueOf(status.getDescription()) : innermost(e);
    return new Failure(
        reason.contains("closed for unknown reason")
            ? "it hung up. If it has --tls, so must this one"
            : reason,
        false);
  }

  private static Stream<Throwable> causes(Throwable e) {
    return Stream.iterate(e, Objects::nonNull, Throwable::getCause);
  }

  static String innermost(Throwable e) {
    Throwable cause = causes(e).toList().getLast();
    return Objects.requireNonNullElse(cause.getMessage(), cause.getClass().getSimpleName());
  }

  /**
   * Fails the calls in progress and connects again, since a broken connection may report no error.
   */
  synchronized void reset() {
    ManagedChannel old = channel;
    channel = open();
    old.shutdownNow();
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }
}
