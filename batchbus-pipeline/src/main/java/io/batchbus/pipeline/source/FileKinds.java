package io.batchbus.pipeline.source;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.zip.ZipStore;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** Names the true cause when files are of no kind that can be served, or of several. */
final class FileKinds {
  private static final String ARRAYS =
      "Load it in a Dataset of your own, and pass its DataLoader to batchbus.share";
  private static final String UNPACK = "Unpack it, or pack it as .zip, .tar or .tar.gz";

  /** The start of a file is a pattern over its bytes, or empty if it has no mark. */
  private record Unsupported(String suffixes, String start, String kind, String remedy) {}

  private static final List<Unsupported> UNSUPPORTED =
      List.of(
          new Unsupported("npy npz", "\\x93NUMPY", "a NumPy array", ARRAYS),
          new Unsupported("h5 hdf5 mat", "\\x89HDF", "an HDF5 or MATLAB file", ARRAYS),
          new Unsupported("pt pth pkl pickle safetensors", "", "a saved Python object", ARRAYS),
          new Unsupported("tfrecord tfrecords rec", "", "a file of records", ARRAYS),
          new Unsupported("mdb lmdb sqlite db", "SQLite format", "a database", ARRAYS),
          new Unsupported("xlsx xls ods", "", "a spreadsheet", "Save it as CSV UTF-8"),
          new Unsupported("7z rar", "7z\\xbc\\xaf|Rar!\\x1a", "a 7z or RAR archive", UNPACK),
          new Unsupported(
              "bz2 xz zst lz4",
              "BZh\\d1AY|\\xfd7zXZ|\\x28\\xb5\\x2f\\xfd",
              "compressed with bzip2, xz, Zstandard or LZ4",
              UNPACK));

  private FileKinds() {}

  static boolean isShard(String name) {
    return SourceResolver.FORMATS.stream().anyMatch(format -> format.isShard(name));
  }

  static void refuseMixed(List<Blob> files) {
    Map<Object, Blob> firstOfKind = new LinkedHashMap<>();
    for (Blob file : files) {
      String name = Blob.shown(file.name());
      if (ZipStore.isZip(name)) {
        firstOfKind.putIfAbsent("zip", file);
      }
      SourceResolver.FORMATS.stream()
          .filter(format -> format.isShard(name))
          .forEach(format -> firstOfKind.putIfAbsent(format, file));
    }
    if (firstOfKind.size() > 1) {
      List<Blob> examples = List.copyOf(firstOfKind.values());
      throw new BatchbusException(
          "the source has files of different kinds, such as %s and %s. Name one kind, as in '*.%s'"
              .formatted(
                  examples.get(0),
                  examples.get(1),
                  FileNames.suffix(Blob.shown(examples.get(0).name()))));
    }
  }

  static void refuseUnsupported(Blob file, String head, List<MediaType> mediaTypes) {
    String name = Blob.shown(file.name());
    if (head.startsWith("ustar", 257) || head.matches("(?s)(PAR1|ARROW1).*")) {
      return;
    }
    if (Storage.isInArchive(name) && (isShard(name) || ZipStore.isZip(name))) {
      throw new BatchbusException(file + " cannot be read inside a zip archive. Unpack that");
    }
    for (Unsupported each : UNSUPPORTED) {
      if (List.of(each.suffixes().split(" ", -1)).contains(FileNames.suffix(name))
          || (!each.start().isEmpty() && Pattern.compile(each.start()).matcher(head).lookingAt())) {
        throw error(file, each.kind(), each.remedy());
      }
    }
    for (MediaType type : mediaTypes) {
      if (type.isFile(name)) {
        throw new BatchbusException(
            "%s is one %s, and no dataset. Name its folder, or a manifest that lists it"
                .formatted(file, type.noun()));
      }
    }
  }

  private static BatchbusException error(Blob file, String kind, String remedy) {
    return new BatchbusException(
        "%s is %s, which Batchbus does not read. %s".formatted(file, kind, remedy));
  }
}
