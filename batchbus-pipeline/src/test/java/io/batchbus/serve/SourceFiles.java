package io.batchbus.serve;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.ElementType;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import java.awt.image.BufferedImage;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import java.util.zip.GZIPOutputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import javax.imageio.ImageIO;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveOutputStream;

/** Writes small sources from a list of names, and reads them back. */
final class SourceFiles {
  private SourceFiles() {}

  /** Each name is an image whose red is its place, unless it has a text, as in {@code a.txt=hi}. */
  static Map<String, byte[]> of(String names) throws IOException {
    Map<String, byte[]> files = new LinkedHashMap<>();
    int images = 0;
    for (String each : names.split("\\s+", -1)) {
      String[] parts = each.replace('~', ' ').split("=", 2);
      files.put(
          parts[0],
          parts.length > 1 ? parts[1].replace("\\n", "\n").getBytes(UTF_8) : png(images++));
    }
    return files;
  }

  static byte[] png(int red) throws IOException {
    BufferedImage image = new BufferedImage(1, 1, BufferedImage.TYPE_INT_RGB);
    image.setRGB(0, 0, red << 16);
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    ImageIO.write(image, "png", bytes);
    return bytes.toByteArray();
  }

  /** The target's suffix says whether it is a zip archive, a tar file or a folder. */
  static Path write(Path target, Map<String, byte[]> files) throws IOException {
    String name = target.toString();
    if (name.endsWith(".zip")) {
      try (ZipOutputStream zip = new ZipOutputStream(Files.newOutputStream(target))) {
        for (Map.Entry<String, byte[]> file : files.entrySet()) {
          zip.putNextEntry(new ZipEntry(file.getKey()));
          zip.write(file.getValue());
        }
      }
    } else if (name.endsWith(".tar") || name.endsWith(".tgz")) {
      OutputStream stored = Files.newOutputStream(target);
      try (TarArchiveOutputStream tar =
          new TarArchiveOutputStream(
              name.endsWith(".tgz") ? new GZIPOutputStream(stored) : stored, "UTF-8")) {
        for (Map.Entry<String, byte[]> file : files.entrySet()) {
          TarArchiveEntry entry = new TarArchiveEntry(file.getKey());
          entry.setSize(file.getValue().length);
          tar.putArchiveEntry(entry);
          tar.write(file.getValue());
          tar.closeArchiveEntry();
        }
      }
    } else {
      for (Map.Entry<String, byte[]> file : files.entrySet()) {
        Files.createDirectories(target.resolve(file.getKey()).getParent());
        Files.write(target.resolve(file.getKey()), file.getValue());
      }
    }
    return target;
  }

  /** Returns each sample's red, then its label after a colon, then its texts after slashes. */
  static String read(Object source, UnaryOperator<BatchServer.Builder> options) {
    List<String> rows = new ArrayList<>();
    BatchServer.Builder builder =
        BatchServer.of(source.toString(), "files").recipe("cifar-eval").dtype(ElementType.UINT8);
    try (BatchServer _ = options.apply(builder.threads(1)).start();
        BatchReader reader = BatchReader.from("files").open()) {
      for (SharedBatch batch : reader) {
        try (batch) {
          List<String> fields = batch.fields();
          StringBuilder row = new StringBuilder().append(batch.tensor("image").toLongArray()[0]);
          if (fields.contains("label")) {
            row.append(':').append(batch.tensor("label").toLongArray()[0]);
          }
          for (String text : List.of("txt", "text")) {
            if (fields.contains(text)) {
              row.append('/').append(((List<?>) batch.get(text)).getFirst());
            }
          }
          rows.add(row.toString());
        }
      }
    }
    return String.join(" ", rows);
  }
}
