package io.batchbus.cli;

import io.batchbus.BatchbusException;
import io.batchbus.cluster.Access;
import io.batchbus.cluster.Address;
import java.nio.file.Path;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** The options of any command that uses the network. */
final class AccessOptions {
  @Option(
      names = "--token-file",
      paramLabel = "FILE",
      description = "The secret of all nodes. Default: the variable BATCHBUS_TOKEN.")
  private @Nullable Path tokenFile;

  @Option(
      names = "--tls",
      paramLabel = "FOLDER",
      description = "Encrypt, with this folder's ca.crt, and to listen its tls.crt and tls.key.")
  private @Nullable Path tls;

  /** Reads an address. */
  static final class Typed implements ITypeConverter<Address> {
    @Override
    public Address convert(String text) {
      try {
        return Address.parse(text);
      } catch (IllegalArgumentException e) {
        throw new TypeConversionException(e.getMessage());
      }
    }
  }

  Access read() {
    try {
      return Access.of(Optional.ofNullable(tokenFile), Optional.ofNullable(tls));
    } catch (BatchbusException e) {
      throw new Main.Mistake(e);
    }
  }
}
