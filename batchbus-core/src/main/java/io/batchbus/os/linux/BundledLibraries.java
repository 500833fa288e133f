package io.batchbus.os.linux;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.util.List;

/** The native libraries in the jar of a class. */
public record BundledLibraries(Class<?> owner) {
  /** Returns the names of libraries that a file beside them lists. */
  public List<String> listedIn(String file) {
    return new String(read(file), UTF_8).lines().toList();
  }

  /**
   * Loads from memory, which leaves no file behind and works where /tmp forbids programs. Libraries
   * that need this one must be loaded after it, since they find it by name among those loaded.
   */
  public SymbolLookup load(String library) {
    // Never closed: the loader would take a later library with the same path for this one.
    MemoryFile file = MemoryFile.holding(library, read(library));
    return SymbolLookup.libraryLookup(file.descriptor().path().toString(), Arena.global());
  }

  private byte[] read(String file) {
    String resource = "/batchbus-native/" + System.getProperty("os.arch") + "/" + file;
    try (InputStream bytes = owner.getResourceAsStream(resource)) {
      if (bytes == null) {
        throw new BatchbusException(
            "this build lacks %s. Build Batchbus on this kind of machine".formatted(resource));
      }
      return bytes.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
