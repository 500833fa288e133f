package io.batchbus.pipeline.source.catalog;

import java.util.List;
import java.util.Optional;

/** The named columns of a source, with a row for each sample. {@link TableFields} serves them. */
public interface Table {
  /** As the name of the column of labels, it says that there is none. */
  String NO_LABELS = "none";

  List<String> LABEL_NAMES =
      List.of("label", "labels", "fine_label", "class", "cls", "category", "target");

  /** Returns the names of its columns, in order, without those of media and of other bytes. */
  List<String> names();

  /** Returns a column. It is asked for when it is needed, and perhaps more than once. */
  Column column(String name);

  /** Names a row for a person, as the start of a sentence. */
  String where(int row);

  /** Returns the names that the source gives to a column's numbers, or to those in its lists. */
  default List<String> classes(String name) {
    return List.of();
  }

  /** Returns a column as it was typed, if the source is text. */
  default Optional<Column.Texts> cells(String name) {
    return Optional.empty();
  }

  /** Returns a column's cells if the source is text, and otherwise its values. */
  default Column asWritten(String name) {
    return cells(name).map(Column.class::cast).orElseGet(() -> column(name));
  }

  /** Fails if a column of labels has names in some of the source's files, and numbers in others. */
  default void requireOneKind(String name) {}

  /** Returns whether its writer is likely to have written one and a half as 1,5. */
  default boolean hasDecimalCommas() {
    return false;
  }

  /** Returns the name of the column that the user calls so. */
  default String nameOf(String typed) {
    return typed;
  }

  /** Returns the names of the columns that may hold the labels, the likeliest first. */
  default List<String> labelNames() {
    return LABEL_NAMES;
  }
}
