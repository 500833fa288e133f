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

/** How calls are spelled in gRPC. Each is bytes for bytes, under three headers. */
final class RpcFormat {
  static final int MAX_MESSAGE_BYTES = (1 << 30) + (1 << 20);
  static final int MAX_HEADER_BYTES = 1 << 16;

  static final Metadata.Key<byte[]> TOKEN =
      Metadata.Key.of("batchbus-token-bin", Metadata.BINARY_BYTE_MARSHALLER);
  static final Metadata.Key<String> VERSION =
      Metadata.Key.of("batchbus-version", Metadata.ASCII_STRING_MARSHALLER);

  /** What the caller takes the other to have: names and values, each ended by a zero byte. */
  static final Metadata.Key<byte[]> TERMS =
      Metadata.Key.of("batchbus-terms-bin", Metadata.BINARY_BYTE_MARSHALLER);

  /** Another release may prepare other bytes, so only equal ones work together. */
  static final String RELEASE =
      Objects.requireNonNullElse(
          RpcFormat.class.getPackage().getImplementationVersion(), "unpackaged");

  /**
   * Held, since a logger that is collected forgets its level. Its faults reach users as our own
   * messages.
   */
  private static final Logger GRPC_LOG = Logger.getLogger("io.grpc");

  private static final class Bytes extends ByteArrayInputStream implements KnownLength {
    Bytes(byte[] content) {
      super(content);
    }
  }

  private static final MethodDescriptor.Marshaller<byte[]> PLAIN =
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
      return MethodDescriptor.newBuilder(PLAIN, PLAIN)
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

  static byte[] spell(Map<String, String> terms) {
    return terms.entrySet().stream()
        .map(term -> term.getKey() + "\0" + term.getValue() + "\0")
        .collect(Collectors.joining())
        .getBytes(StandardCharsets.UTF_8);
  }

  static Map<String, String> readTerms(byte[] spelled) {
    String[] texts = new String(spelled, StandardCharsets.UTF_8).split("\0", -1);
    Map<String, String> terms = new HashMap<>();
    for (int i = 0; i + 1 < texts.length; i += 2) {
      terms.put(texts[i], texts[i + 1]);
    }
    return terms;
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
