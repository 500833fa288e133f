package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.Address;
import io.batchbus.text.Printable;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerServiceDefinition;
import io.grpc.Status;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.net.UnknownHostException;
import java.security.MessageDigest;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * Answers calls that have the right token, this release of Batchbus, and the settings of their
 * route.
 */
final class RpcServer implements AutoCloseable {
  private static final int MAX_CALLS_PER_CONNECTION = 2048;
  private static final int KEEP_ALIVE_S = 10;

  /** Answers one call. */
  interface Handler {
    byte[] answer(byte[] request) throws InterruptedException;
  }

  private record Route(Map<String, String> settings, Handler handler) {}

  /** A call waits for its route, which may come only when the source has been listed. */
  private final Map<RpcFormat.Call, CompletableFuture<Optional<Route>>> routes =
      new EnumMap<>(RpcFormat.Call.class);

  private final Credentials credentials;
  private final Server server;

  RpcServer(Address address, Credentials credentials) {
    RpcFormat.setUp();
    this.credentials = credentials;
    ServerServiceDefinition.Builder service = ServerServiceDefinition.builder("batchbus.Node");
    for (RpcFormat.Call kind : RpcFormat.Call.values()) {
      routes.put(kind, new CompletableFuture<>());
      service.addMethod(
          kind.method(),
          (ServerCallHandler<byte[], byte[]>) (call, headers) -> start(kind, call, headers));
    }
    NettyServerBuilder builder;
    try {
      builder =
          NettyServerBuilder.forAddress(
              new InetSocketAddress(address.host(), address.port()), credentials.forServer());
    } catch (IllegalArgumentException e) {
      throw Credentials.badTls(e);
    }
    try {
      server =
          builder
              .addService(service.build())
              .executor(Executors.newVirtualThreadPerTaskExecutor())
              .maxInboundMessageSize(RpcFormat.MAX_MESSAGE_BYTES)
              .maxInboundMetadataSize(RpcFormat.MAX_HEADER_BYTES)
              .maxConcurrentCallsPerConnection(MAX_CALLS_PER_CONNECTION)
              .keepAliveTime(KEEP_ALIVE_S, TimeUnit.SECONDS)
              .build()
              .start();
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot listen at %s: %s. Choose a free port, and an address of this machine"
              .formatted(address, Printable.of(RpcClient.innermost(e))),
          e);
    }
  }

  void route(RpcFormat.Call call, Map<String, String> settings, Handler handler) {
    routeOf(call).complete(Optional.of(new Route(settings, handler)));
  }

  /** Refuses the calls that have no route by now. */
  void refuseUnrouted() {
    routes.values().forEach(route -> route.complete(Optional.empty()));
  }

  private CompletableFuture<Optional<Route>> routeOf(RpcFormat.Call call) {
    return Objects.requireNonNull(routes.get(call));
  }

  /** Nothing of a request is read before its headers have passed. */
  private ServerCall.Listener<byte[]> start(
      RpcFormat.Call kind, ServerCall<byte[], byte[]> call, Metadata headers) {
    if (!MessageDigest.isEqual(headers.get(RpcFormat.TOKEN), credentials.token)) {
      return refuse(call, "the token is wrong. Give every node the same");
    }
    if (!RpcFormat.RELEASE.equals(headers.get(RpcFormat.VERSION))) {
      return refuse(
          call,
          "it has Batchbus %s, and the caller %s. Install one release on every node"
              .formatted(RpcFormat.RELEASE, headers.get(RpcFormat.VERSION)));
    }
    Optional<Route> route = routeOf(kind).join();
    if (route.isEmpty()) {
      return refuse(
          call, "its stream has no %s. Check the address and its options".formatted(kind.subject));
    }
    Map<String, String> theirs =
        RpcFormat.decodeSettings(
            Objects.requireNonNullElse(headers.get(RpcFormat.SETTINGS), new byte[0]));
    String differences =
        new TreeMap<>(route.get().settings)
            .entrySet().stream()
                .filter(setting -> !setting.getValue().equals(theirs.get(setting.getKey())))
                .map(
                    setting ->
                        "its %s is %s, and the caller's %s"
                            .formatted(
                                setting.getKey(), setting.getValue(), theirs.get(setting.getKey())))
                .collect(Collectors.joining("; "));
    if (!differences.isEmpty()) {
      return refuse(call, differences + ". Give every node the same data and options");
    }
    return ServerCalls.<byte[], byte[]>asyncUnaryCall(
            (request, reply) -> answer(route.get().handler, request, reply))
        .startCall(call, headers);
  }

  private static void answer(Handler handler, byte[] request, StreamObserver<byte[]> reply) {
    try {
      reply.onNext(handler.answer(request));
      reply.onCompleted();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      reply.onError(Status.UNAVAILABLE.asException());
    }
  }

  private static ServerCall.Listener<byte[]> refuse(
      ServerCall<byte[], byte[]> call, String reason) {
    call.close(Status.PERMISSION_DENIED.withDescription(reason), new Metadata());
    return new ServerCall.Listener<>() {};
  }

  @Override
  public void close() {
    server.shutdownNow();
  }

  static boolean isOfThisMachine(Address candidate) {
    try {
      InetAddress host = InetAddress.getByName(candidate.host());
      return host.isLoopbackAddress() || NetworkInterface.getByInetAddress(host) != null;
    } catch (UnknownHostException | SocketException e) {
      return false;
    }
  }
}
