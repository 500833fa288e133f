package io.batchbus.cluster;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.pipeline.spec.Address;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RpcServerTest {
  @Test
  void anotherReleaseIsRefusedBeforeAnythingIsAnswered(@TempDir Path folder) throws IOException {
    Credentials credentials =
        Credentials.of(
            Optional.of(Files.writeString(folder.resolve("token"), "x".repeat(16))),
            Optional.empty());
    Address address;
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      address = new Address("127.0.0.1", free.getLocalPort());
    }
    AtomicInteger answered = new AtomicInteger();
    try (RpcServer rpcServer = new RpcServer(address, credentials);
        RpcClient client = new RpcClient(address, credentials, "0.0.1")) {
      rpcServer.route(RpcFormat.Call.PING, Map.of(), _ -> new byte[answered.incrementAndGet()]);
      RpcClient.Failure failure =
          assertThrows(
              RpcClient.Failure.class,
              () ->
                  client.call(RpcFormat.Call.PING, Map.of(), new byte[0], Duration.ofSeconds(20)));
      assertTrue(failure.isRefusal);
      assertTrue(failure.getMessage().contains("and the caller 0.0.1. Install one release"));
    }
    assertEquals(0, answered.get());
  }
}
