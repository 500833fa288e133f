package io.batchbus.pipeline.source.table;

import io.batchbus.BatchbusException;
import io.batchbus.os.linux.ProcessLimits;
import io.batchbus.pipeline.source.catalog.DamagedFileException;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.util.Objects;

/** A file format that holds tables. */
public record TableFormat(String name) {
  /** Work on a file that may be damaged. */
  public interface Reading<T> {
    T run() throws IOException;
  }

  /** Turns whatever a damaged file makes its library throw into an error that names the file. */
  public <T> T read(Blob file, Reading<T> reading) {
    try {
      return reading.run();
    } catch (IOException | RuntimeException e) {
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        if (cause instanceof BatchbusException known) {
          throw known;
        }
      }
      ProcessLimits.throwIfReached(e);
      String why =
          e instanceof IndexOutOfBoundsException
              ? "it points outside its own data"
              : Objects.requireNonNullElse(e.getMessage(), e.toString());
      throw new DamagedFileException(
          "%s cannot be read as %s: %s. Copy or export it again"
              .formatted(file, name, Printable.of(why)),
          e);
    }
  }
}
