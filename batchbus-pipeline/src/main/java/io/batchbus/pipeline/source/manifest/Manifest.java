package io.batchbus.pipeline.source.manifest;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.FileCatalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.MediaType;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.io.ByteOrderMark;
import org.apache.commons.io.IOUtils;
import org.apache.commons.io.input.BOMInputStream;
import org.jspecify.annotations.Nullable;

/** Tables with a row for each sample, and a column that names its file. */
public final class Manifest {
  private static final List<String> PATH_COLUMNS =
      List.of(
          "path",
          "image_path",
          "img_path",
          "file_path",
          "filepath",
          "file_name",
          "filename",
          "file",
          "image",
          "img",
          "image_url",
          "audio",
          "audio_path",
          "audio_filepath",
          "video",
          "video_path",
          "url");
  private static final List<String> LABEL_COLUMNS =
      List.of("label", "labels", "class", "class_name", "cls", "category", "target");
  private static final int HEAD_CHARACTERS = 1 << 16;

  private Manifest() {}

  /** Reads one. Its relative paths start from the base, or else from where it is. */
  public static ListedSource read(Blob file, Optional<String> base, ListingContext context) {
    Optional<String> chosen = context.mediaColumn().map(ManifestCells::nameOf);
    String stamp = ManifestVersion.stampOf(file);
    Digest content = new Digest();
    ManifestCells rows =
        parse(file, chosen.map(List::of).orElse(PATH_COLUMNS), context.storage(), content);
    if (rows.count() == 0) {
      throw new BatchbusException(file + " has no rows. Add one for each sample");
    }
    String pathColumn = chosen.or(() -> findPaths(rows, context.mediaType())).orElse("path");
    List<@Nullable String> paths = take(rows, pathColumn, "--media-column");
    String own = Blob.shown(file.name());
    String start =
        base.map(folder -> folder.replaceFirst("/*$", "/"))
            .orElse(own.substring(0, own.lastIndexOf('/') + 1));
    List<String> names = new PathResolver(start, rows).locate(paths);

    List<SourceField> sourceFields = new ArrayList<>();
    long columns = 0;
    Optional<Labels> labels = Optional.empty();
    Optional<String> labelColumn =
        context
            .labelColumn()
            .map(ManifestCells::nameOf)
            .or(() -> LABEL_COLUMNS.stream().filter(rows.columns::containsKey).findFirst());
    if (labelColumn.isPresent()) {
      List<@Nullable String> cells = take(rows, labelColumn.get(), "--label-column");
      if (context.classes().isEmpty()
          && ColumnTypes.type(labelColumn.get(), cells, rows, context.warn())
              instanceof Column.Doubles numbers
          && numbers.hasFractions()) {
        sourceFields.add(SourceField.of("label", numbers)); // The target of a regression.
        columns = ContentChecksums.with(columns, numbers);
      } else {
        labels = Optional.of(Labels.of(new Column.Texts(cells), context.classes(), rows::where));
      }
    }
    for (String name : List.copyOf(rows.columns.keySet())) {
      Column column = ColumnTypes.type(name, take(rows, name, ""), rows, context.warn());
      columns = ContentChecksums.with(columns, column);
      sourceFields.add(
          SourceField.of(name.equals("path") ? "path_column" : SourceField.freeName(name), column));
    }
    sourceFields.add(SourceField.of("path", new Column.Texts(paths)));
    return new ListedSource(
        FileCatalog.of(
            context.storage(),
            names,
            Optional.empty(),
            labels,
            sourceFields,
            Optional.empty(),
            columns),
        new ManifestVersion(file.name(), context.storage(), stamp, content.finish()));
  }

  /** Returns what the file that a cell names is, if it names one. */
  static Optional<MediaType> mediaTypeOf(@Nullable String cell) {
    return cell == null ? Optional.empty() : MediaType.ofFile(Blob.shown(cell.strip()));
  }

  private static Optional<String> findPaths(ManifestCells rows, MediaType mediaType) {
    Predicate<String> hasMedia =
        name ->
            rows.columns.containsKey(name)
                && mediaTypeOf(rows.columns.get(name).getFirst()).equals(Optional.of(mediaType));
    return Stream.concat(PATH_COLUMNS.stream(), rows.columns.keySet().stream())
        .filter(hasMedia)
        .findFirst()
        .or(() -> PATH_COLUMNS.stream().filter(rows.columns::containsKey).findFirst());
  }

  private static List<@Nullable String> take(ManifestCells rows, String name, String option) {
    var cells = rows.columns.remove(name);
    if (cells == null) {
      throw new BatchbusException(
          Printable.of(
              "%s has no column \"%s\". It has: %s. Name one with %s"
                  .formatted(rows.file, name, String.join(", ", rows.columns.keySet()), option)));
    }
    return cells;
  }

  private static ManifestCells parse(
      Blob file, List<String> pathColumns, Storage storage, Digest content) {
    ManifestCells rows = new ManifestCells(file);
    try (BOMInputStream bytes =
        BOMInputStream.builder()
            .setInputStream(content.reading(Decompression.open(storage, file)))
            .setByteOrderMarks(ByteOrderMark.UTF_8, ByteOrderMark.UTF_16LE, ByteOrderMark.UTF_16BE)
            .get()) {
      Charset charset = bytes.hasBOM() ? Charset.forName(bytes.getBOMCharsetName()) : UTF_8;
      Reader text = new BufferedReader(new InputStreamReader(bytes, charset.newDecoder()));
      text.mark(HEAD_CHARACTERS + 1);
      char[] start = new char[HEAD_CHARACTERS];
      String head = new String(start, 0, Math.max(0, IOUtils.read(text, start)));
      text.reset();
      if (head.indexOf('\0') >= 0) {
        throw new CharacterCodingException();
      }
      if (Pattern.compile("\\s*(\\[\\s*)?\\{").matcher(head).lookingAt()) {
        JsonLinesReader.read(text, rows);
      } else {
        CsvReader.read(text, head, pathColumns::contains, rows);
      }
      return rows;
    } catch (CharacterCodingException e) {
      throw new BatchbusException(
          file
              + " is not a folder, a tar shard, a Parquet file or UTF-8 text. If it is a table, save it as CSV UTF-8",
          e);
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot read %s: %s".formatted(file, Printable.of(String.valueOf(e.getMessage()))), e);
    }
  }
}
