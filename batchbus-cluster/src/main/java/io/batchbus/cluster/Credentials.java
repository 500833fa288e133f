package io.batchbus.cluster;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.spec.MisuseException;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.text.Printable;
import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.InsecureServerCredentials;
import io.grpc.ServerCredentials;
import io.grpc.TlsChannelCredentials;
import io.grpc.TlsServerCredentials;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;

/** The token that both ends of a call must have, and the folder of their TLS files. */
public final class Credentials {
  private static final int MIN_TOKEN = 16;
  private static final int MAX_TOKEN = 1024;

  final byte[] token;
  private final Optional<Path> tls;

  private Credentials(String token, Optional<Path> tls) {
    this.token = token.getBytes(StandardCharsets.UTF_8);
    this.tls = tls;
  }

  public static Credentials of(StreamOptions options) {
    try {
      return of(options.path(Option.TOKEN_FILE), options.path(Option.TLS));
    } catch (BatchbusException e) {
      throw new MisuseException(e);
    }
  }

  /**
   * Without a file, the token is {@code BATCHBUS_TOKEN}. It is never an argument, which all users
   * can read.
   */
  static Credentials of(Optional<Path> tokenFile, Optional<Path> tls) {
    String token =
        tokenFile
            .map(Credentials::read)
            .orElseGet(() -> System.getenv().getOrDefault("BATCHBUS_TOKEN", ""))
            .strip();
    if (token.length() < MIN_TOKEN || token.length() > MAX_TOKEN) {
      throw new BatchbusException(
          "the network needs a token of %d to %d characters, the same on every node. Set BATCHBUS_TOKEN or pass --token-file; openssl rand -hex 16 makes one"
              .formatted(MIN_TOKEN, MAX_TOKEN));
    }
    return new Credentials(token, tls);
  }

  private static String read(Path file) {
    try (InputStream input = Files.newInputStream(file)) {
      return new String(input.readNBytes(2 * MAX_TOKEN), StandardCharsets.UTF_8)
          .replace("\uFEFF", "");
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot read the token in %s. Check the path and its permissions"
              .formatted(Printable.of(file)),
          e);
    }
  }

  ServerCredentials forServer() {
    try {
      return tls.isEmpty()
          ? InsecureServerCredentials.create()
          : TlsServerCredentials.create(
              tls.get().resolve("tls.crt").toFile(), tls.get().resolve("tls.key").toFile());
    } catch (IOException e) {
      throw badTls(e);
    }
  }

  ChannelCredentials forClient() {
    try {
      return tls.isEmpty()
          ? InsecureChannelCredentials.create()
          : TlsChannelCredentials.newBuilder()
              .trustManager(tls.get().resolve("ca.crt").toFile())
              .build();
    } catch (IOException e) {
      throw badTls(e);
    }
  }

  static BatchbusException badTls(Exception cause) {
    return new BatchbusException(
        "cannot use the --tls folder: %s. It needs ca.crt, and to listen tls.crt and tls.key (PKCS #8), all in PEM"
            .formatted(Printable.of(String.valueOf(cause.getMessage()))),
        cause);
  }
}
