package io.batchbus.pipeline.source.folder;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Storage;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.util.regex.Pattern;

/** Reads the start of a file, gunzipped and with a character for each byte, to tell what it is. */
public final class FileHead {
  private static final int BYTES = 1 << 16;
  private static final Pattern INSIDE_STORE =
      Pattern.compile("hf://([^/]+/){3}|(?!hf:)\\w+://[^/]+/");

  private FileHead() {}

  /** Returns nothing for a file that cannot be read. Its reader will name the cause. */
  public static String of(Blob file, int bytes, Storage storage) {
    try (InputStream input = Decompression.open(storage, file, Math.max(bytes, 1 << 14))) {
      return new String(input.readNBytes(bytes), ISO_8859_1);
    } catch (IOException e) {
      return "";
    }
  }

  /** Returns whether a remote folder is a bucket, a repository or an archive, or is in one. */
  public static boolean isInsideStore(String folder) {
    return INSIDE_STORE.matcher(folder).lookingAt();
  }

  /** Reads a file beside that folder, but none outside its bucket, repository or archive. */
  public static String above(String folder, String name, Storage storage) {
    String parent = folder.substring(0, folder.lastIndexOf('/', folder.length() - 2) + 1);
    try {
      return !Storage.isRemote(folder) || isInsideStore(parent) ? of(parent + name, storage) : "";
    } catch (BatchbusException e) {
      return ""; // This user may read only the folder.
    }
  }

  /** Without its zeros, UTF-16 can be searched for the same words as UTF-8. */
  static String of(String name, Storage storage) {
    try {
      return of(storage.stat(name), BYTES, storage).replace("\0", "");
    } catch (NoSuchFileException e) {
      return "";
    }
  }
}
