package io.batchbus.pipeline.source.joined;

import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Labels;
import java.util.Optional;

/** What a listing's labels are. Those of two kinds cannot be united. */
enum LabelKind {
  NONE("no labels"),
  /** A folder without classes gives every sample one number, which says nothing. */
  PLACEHOLDERS("no classes"),
  NUMBERS("labels that are numbers without names"),
  NAMES("classes with names");

  private final String description;

  LabelKind(String description) {
    this.description = description;
  }

  static LabelKind of(Catalog catalog) {
    Optional<Labels> labels = catalog.labels();
    if (labels.isEmpty()) {
      return NONE;
    }
    if (!labels.get().classes().isEmpty()) {
      return NAMES;
    }
    return catalog.maxPathBytes().isPresent() ? PLACEHOLDERS : NUMBERS;
  }

  boolean areLabels() {
    return this == NUMBERS || this == NAMES;
  }

  @Override
  public String toString() {
    return description;
  }
}
