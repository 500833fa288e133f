package io.batchbus.pipeline.source.manifest;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.text.Printable;
import java.io.BufferedInputStream;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.util.List;
import java.util.function.LongPredicate;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import org.apache.commons.io.ByteOrderMark;
import org.apache.commons.io.IOUtils;
import org.apache.commons.io.function.IOSupplier;
import org.apache.commons.io.input.BOMInputStream;

/**
 * One manifest's text, wherever it is kept.
 *
 * @param name its path or URL
 * @param bytes opens it from its start, perhaps more than once
 * @param waitsAt gets the line of a last row with an open quote, and says whether to leave it for
 *     later
 */
record ManifestText(String name, IOSupplier<InputStream> bytes, LongPredicate waitsAt) {
  private static final int HEAD_CHARACTERS = 1 << 16;
  private static final int HEAD_BYTES = 512;
  private static final int MAX_CONTROLS = 2;
  private static final Pattern JSON =
      Pattern.compile("(?:\\s++|(?:#|//).*+|/\\*(?s:.*?)\\*/|\\[)*+(?:\\{|(?<=\\[)\")");
  private static final Pattern CONTROLS = Pattern.compile("[\\x00-\\x08\\x0e-\\x19]");

  /**
   * Reads JSON Lines, or CSV and its relatives.
   *
   * @param pathColumns the names that tell a header
   * @param namesFile tells whether a cell names a sample
   */
  ManifestCells parse(List<String> pathColumns, Predicate<String> namesFile) {
    try (Reader text = open()) {
      text.mark(HEAD_CHARACTERS + 1);
      char[] start = new char[HEAD_CHARACTERS];
      String head = new String(start, 0, Math.max(0, IOUtils.read(text, start)));
      text.reset();
      if (head.isBlank()) {
        throw new NoSamplesException(this + " is empty. Add a row for each sample");
      }
      if (head.indexOf('\0') >= 0) {
        throw new ManifestCells(this)
            .error(
                head.substring(0, head.indexOf('\0') + 1).lines().count(),
                "has a NUL character. Remove it");
      }
      if (JSON.matcher(head).lookingAt()) {
        return JsonLinesReader.read(text, new ManifestCells(this));
      }
      CsvHeader header = CsvHeader.find(head, pathColumns, namesFile, toString());
      return new CsvReader(this, header, namesFile).read(text);
    } catch (CharacterCodingException e) {
      throw new BatchbusException(this + " is not UTF-8 text. Save it as CSV UTF-8", e);
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot read %s: %s".formatted(this, Printable.of(String.valueOf(e.getMessage()))), e);
    }
  }

  Reader open() throws IOException {
    BOMInputStream marked =
        BOMInputStream.builder()
            .setInputStream(bytes.get())
            .setByteOrderMarks(ByteOrderMark.UTF_8, ByteOrderMark.UTF_16LE, ByteOrderMark.UTF_16BE)
            .get();
    try {
      InputStream input = new BufferedInputStream(marked);
      input.mark(HEAD_BYTES);
      String head = new String(input.readNBytes(HEAD_BYTES), ISO_8859_1);
      input.reset();
      if (!marked.hasBOM()) {
        requireText(head);
      }
      Charset charset = marked.hasBOM() ? Charset.forName(marked.getBOMCharsetName()) : UTF_8;
      return new BufferedReader(new InputStreamReader(input, charset.newDecoder()));
    } catch (IOException | BatchbusException e) {
      marked.close();
      throw e;
    }
  }

  private void requireText(String head) {
    if (head.matches("(?s)\\x00?([ -~]\\x00){4}.*")) {
      throw new BatchbusException(
          this + " is UTF-16 text without a byte-order mark. Save it as CSV UTF-8");
    }
    if (CONTROLS.matcher(head).results().count() > MAX_CONTROLS) {
      throw new BatchbusException(
          this
              + " is binary data, which Batchbus does not read. Load it in a Dataset of your own, and pass its DataLoader to batchbus.share");
    }
  }

  @Override
  public String toString() {
    return Printable.of(Blob.shown(name));
  }
}
