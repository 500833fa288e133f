package io.batchbus.pipeline.source.manifest;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ComputedList;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.Table;
import io.batchbus.source.Pieces;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The rows of manifests with the same columns, one after another, but for those that name no file.
 * It knows nothing of where the files are.
 */
final class ManifestTable implements Table {
  private static final List<String> LABEL_COLUMNS =
      List.of("label", "labels", "class", "class_name", "cls", "category", "target");

  final String pathColumn;

  private final List<ManifestCells> parts;
  private final ListingContext context;

  /** The first row of each manifest, and then the number of rows. */
  private final int[] starts;

  /** The row that each is in its own manifest. */
  private final int[] ownRows;

  ManifestTable(List<ManifestCells> parts, String pathColumn, ListingContext context) {
    this.parts = parts;
    this.pathColumn = pathColumn;
    this.context = context;
    long all = parts.stream().mapToLong(ManifestCells::count).sum();
    if (all > ManifestCells.MAX_ROWS) {
      throw new BatchbusException(
          "the manifests have %s, and the limit is %s. Name fewer"
              .formatted(Units.count(all, "row"), Units.count(ManifestCells.MAX_ROWS)));
    }
    starts = new int[parts.size() + 1];
    ownRows = new int[(int) all];
    int kept = 0;
    Optional<String> firstGap = Optional.empty();
    for (int number = 0; number < parts.size(); number++) {
      ManifestCells part = parts.get(number);
      if (!part.columns.keySet().equals(parts.getFirst().columns.keySet())) {
        throw new BatchbusException(
            Printable.of(
                "%s has the columns %s, and %s has %s. Give them the same, or serve them apart"
                    .formatted(
                        part.file,
                        part.columns.keySet(),
                        parts.getFirst().file,
                        parts.getFirst().columns.keySet())));
      }
      List<@Nullable String> paths = Objects.requireNonNull(part.columns.get(pathColumn));
      for (int row = 0; row < part.count(); row++) {
        String path = paths.get(row);
        if (path != null && ColumnTypes.isGiven(path.strip())) {
          ownRows[kept++] = row;
        } else if (firstGap.isEmpty()) {
          firstGap = Optional.of(part.where(row));
        }
      }
      starts[number + 1] = kept;
    }
    if (kept == 0) {
      throw new BatchbusException(
          Printable.of(
              "%s has no path in its column \"%s\". Name the column of paths with --media-column"
                  .formatted(parts.getFirst().file, pathColumn)));
    }
    if (firstGap.isPresent()) {
      context
          .report()
          .leaveOut(
              "%s without a path (%s is the first)"
                  .formatted(Units.count(all - kept, "row"), firstGap.get()),
              "");
    }
  }

  int rows() {
    return starts[parts.size()];
  }

  /** Returns the first row of each manifest, and then the number of rows. */
  int[] starts() {
    return starts;
  }

  /** Returns the number of the manifest that has the row. */
  int partOf(int row) {
    int part = Pieces.runOf(starts, row);
    while (starts[part + 1] <= row) { // A manifest may have no row left.
      part++;
    }
    return part;
  }

  List<@Nullable String> texts(String name) {
    List<List<@Nullable String>> columns = new ArrayList<>();
    parts.forEach(part -> columns.add(Objects.requireNonNull(part.columns.get(name))));
    return new ComputedList<@Nullable String>(
        rows(), row -> columns.get(partOf(row)).get(ownRows[row]));
  }

  @Override
  public List<String> names() {
    return parts.getFirst().columns.keySet().stream()
        .filter(name -> !name.equals(pathColumn))
        .toList();
  }

  @Override
  public Column column(String name) {
    ColumnTypes types = new ColumnTypes(name, texts(name), this::where, context::warn);
    if (parts.stream().anyMatch(part -> part.lists.contains(name))) {
      return types.asLists();
    }
    boolean isLabel = context.labelColumn().map(this::nameOf).filter(name::equals).isPresent();
    boolean isText =
        parts.stream().anyMatch(part -> part.quoted.contains(name))
            || (ColumnTypes.isTextName(name) && !isLabel);
    return isText ? new Column.Texts(texts(name)) : types.asNumbersOrText();
  }

  @Override
  public Optional<Column.Texts> cells(String name) {
    return Optional.of(new Column.Texts(texts(name)));
  }

  @Override
  public String where(int row) {
    return parts.get(partOf(row)).where(ownRows[row]);
  }

  @Override
  public String nameOf(String typed) {
    return ManifestCells.nameOf(typed);
  }

  @Override
  public boolean hasDecimalCommas() {
    return parts.getFirst().hasDecimalCommas;
  }

  @Override
  public List<String> labelNames() {
    return LABEL_COLUMNS;
  }
}
