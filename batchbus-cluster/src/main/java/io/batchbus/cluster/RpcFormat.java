package io.batchbus.cluster;

import io.grpc.KnownLength;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.logging.Level;
import java.util.logging.Logger;
import java.util.stream.Collectors;

/**
 * How calls are encoded in gRPC. Requests and replies are byte arrays, and a request has three
 * headers.
 */
final class RpcFormat {
  static final int MAX_MESSAGE_BYTES = (1 << 30) + (1 << 20);
  static final int MAX_HEADER_BYTES = 1 << 16;

  static final Metadata.Key<byte[]> TOKEN =
      Metadata.Key.of("batchbus-token-bin", Metadata.BINARY_BYTE_MARSHALLER);
  static final Metadata.Key<String> VERSION =
      Metadata.Key.of("batchbus-version", Metadata.ASCII_STRING_MARSHALLER);

  /**
   * The settings that the client expects of the server: names and values, each ended by a zero
   * byte.
   */
  static final Metadata.Key<byte[]> SETTINGS =
      Metadata.Key.of("batchbus-settings-bin", Metadata.BINARY_BYTE_MARSHALLER);

  /** Another release may prepare other bytes, so only equal ones work together. */
  static final String RELEASE =
      Objects.requireNonNullElse(
          RpcFormat.class.getPackage().getImplementationVersion(), "unpackaged");

  /**
   * Kept in a field, since a logger that is garbage-collected forgets its level. It is switched
   * off, because we report gRPC's errors ourselves.
   */
  private static final Logger GRPC_LOG = Logger.getLogger("io.grpc");

  private static final class Bytes extends ByteArrayInputStream implements KnownLength {
    Bytes(byte[] content) {
      super(content);
    }
  }

  private static final MethodDescriptor.Marshaller<byte[]> MARSHALLER =
      new MethodDescriptor.Marshaller<>() {
        @Override
        public InputStream stream(byte[] message) {
          return new Bytes(message);
        }

        @Override
        public byte[] parse(InputStream message) {
          try {
            if (!(message instanceof KnownLength)) {
              return message.readAllBytes();
            }
            byte[] content = new byte[message.available()];
            new DataInputStream(message).readFully(content);
            return content;
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        }
      };

  /** The calls that there are. */
  enum Call {
    PING("peers"),
    SAMPLE("samples for peers"),
    INDEX("tar shards"),
    TAKE("work for remote workers"),
    GIVE("work for remote workers");

    final String subject;

    Call(String subject) {
      this.subject = subject;
    }

    MethodDescriptor<byte[], byte[]> method() {
      return MethodDescriptor.newBuilder(MARSHALLER, MARSHALLER)
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("batchbus.Node/" + name().toLowerCase(Locale.ROOT))
          .build();
    }
  }

  private RpcFormat() {}

  /** Comes before any other use of gRPC. */
  static void setUp() {
    GRPC_LOG.setLevel(Level.OFF);
    System.setProperty("io.grpc.netty.shaded.io.netty.noUnsafe", "true");
  }

  static byte[] encode(Map<String, String> settings) {
    return settings.entrySet().stream()
        .map(setting -> setting.getKey() + "\0" + setting.getValue() + "\0")
        .collect(Collectors.joining())
        .getBytes(StandardCharsets.UTF_8);
  }

  static Map<String, String> decodeSettings(byte[] encoded) {
    String[] texts = new String(encoded, StandardCharsets.UTF_8).split("\0", -1);
    Map<String, String> settings = new HashMap<>();
    for (int i = 0; i + 1 < texts.length; i += 2) {
      settings.put(texts[i], texts[i + 1]);
    }
    return settings;
  }

  static byte[] join(List<MemorySegment> pieces) {
    byte[] all =
        new byte[Math.toIntExact(pieces.stream().mapToLong(MemorySegment::byteSize).sum())];
    long at = 0;
    for (MemorySegment piece : pieces) {
      MemorySegment.ofArray(all).asSlice(at).copyFrom(piece);
      at += piece.byteSize();
    }
    return all;
  }
}
