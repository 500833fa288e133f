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
import io.batchbus.pipeline.source.catalog.PathResolver;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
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
          ("path image_path img_path file_path filepath file_name filename file image img image_url"
                  + " audio audio_path audio_filepath video video_path url")
              .split(" ", -1));
  private static final List<String> LABEL_COLUMNS =
      List.of("label", "labels", "class", "class_name", "cls", "category", "target");
  private static final int HEAD_CHARACTERS = 1 << 16;

  private Manifest() {}

  /** Takes any one file, so it must be the last format. */
  public static final class Format implements SourceFormat {
    @Override
    public Optional<ListedSource> listFiles(
        List<Blob> files, String head, SourceVersion version, ListingContext context) {
      if (files.size() > 1) {
        throw new BatchbusException(
            "the source names %s, and %s is no tar shard or Parquet file. Name a folder, or one manifest"
                .formatted(Units.count(files.size(), "file"), files.getFirst()));
      }
      return Optional.of(read(files.getFirst(), context));
    }
  }

  /** Its relative paths start from the base, or else from its own folder. */
  private static ListedSource read(Blob file, ListingContext context) {
    Optional<String> chosen = context.mediaColumn().map(ManifestCells::nameOf);
    String stamp = ManifestVersion.stampOf(file);
    Digest content = new Digest();
    ManifestCells rows = parse(file, chosen.map(List::of).orElse(PATH_COLUMNS), context, content);
    if (rows.count() == 0) {
      throw new BatchbusException(file + " has no rows. Add one for each sample");
    }
    String pathColumn = chosen.or(() -> findPaths(rows, context.mediaType())).orElse("path");
    List<@Nullable String> paths = take(rows, pathColumn, "--media-column");
    String own = Blob.shown(file.name());
    String start =
        context
            .base()
            .map(folder -> Locations.absolute(folder).replaceFirst("/*$", "/"))
            .orElse(own.substring(0, own.lastIndexOf('/') + 1));
    List<String> names = new PathResolver(start, rows::where).locate(paths);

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
          && ColumnTypes.type(labelColumn.get(), cells, rows, context::warn)
              instanceof Column.Doubles numbers
          && numbers.hasFractions()) {
        sourceFields.add(SourceField.of("label", numbers)); // The target of a regression.
        columns = ContentChecksums.with(columns, numbers);
      } else {
        labels = Optional.of(Labels.of(new Column.Texts(cells), context.classes(), rows::where));
      }
    }
    for (String name : List.copyOf(rows.columns.keySet())) {
      Column column = ColumnTypes.type(name, take(rows, name, ""), rows, context::warn);
      columns = ContentChecksums.with(columns, column);
      sourceFields.add(
          SourceField.of(name.equals("path") ? "path_column" : SourceField.freeName(name), column));
    }
    sourceFields.add(SourceField.of("path", new Column.Texts(paths)));
    Storage storage = context.storage();
    return new ListedSource(
        FileCatalog.of(
            storage, names, Optional.empty(), labels, sourceFields, Optional.empty(), columns),
        new ManifestVersion(file.name(), storage, stamp, content.finish()));
  }

  private static boolean namesFile(@Nullable String cell, List<MediaType> types) {
    return cell != null && types.stream().anyMatch(type -> type.isFile(Blob.shown(cell.strip())));
  }

  private static Optional<String> findPaths(ManifestCells rows, MediaType mediaType) {
    Predicate<String> hasMedia =
        name ->
            rows.columns.containsKey(name)
                && namesFile(rows.columns.get(name).getFirst(), List.of(mediaType));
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
      Blob file, List<String> pathColumns, ListingContext context, Digest content) {
    ManifestCells rows = new ManifestCells(file);
    try (BOMInputStream bytes =
        BOMInputStream.builder()
            .setInputStream(content.reading(Decompression.open(context.storage(), file)))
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
        CsvReader.read(
            text, head, pathColumns, cell -> namesFile(cell, context.mediaTypes()), rows);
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
