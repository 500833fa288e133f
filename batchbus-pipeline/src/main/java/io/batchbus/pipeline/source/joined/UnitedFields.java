package io.batchbus.pipeline.source.joined;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.ElementType;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RaggedRow;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Units;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Finds one field that holds those of several listings, and fills it from any of them. */
final class UnitedFields {
  /**
   * What a field of a growing source has room for: this many times its longest, and at least that.
   */
  static final int GROWTH = 4;

  private static final int MIN_TEXT_BYTES = 8192;
  private static final int MIN_ITEMS = 1024;

  private UnitedFields() {}

  /** Returns a field with room for both, if they agree in all else. */
  static Optional<Field> of(SourceField first, SourceField second) {
    Field one = first.field();
    Field other = second.field();
    if (one.equals(other)) {
      return Optional.of(one);
    }
    // Lists that happen to have one length in a table are a plain tensor there.
    boolean areLists =
        one.isRagged()
            || other.isRagged()
            || (first.lengths().isPresent() && second.lengths().isPresent());
    boolean areTexts =
        one.form() == other.form() && !one.isRagged() && one.form() != Field.Form.TENSOR;
    if (!(areTexts || (areLists && isList(one) && isList(other)))
        || one.type() != other.type()
        || !itemShape(one).equals(itemShape(other))) {
      return Optional.empty();
    }
    int room = Math.max(one.shape().getFirst(), other.shape().getFirst());
    return Optional.of(withRoom(one, room, areTexts ? one.form() : Field.Form.PADDED));
  }

  private static boolean isList(Field field) {
    return field.isRagged() || (field.form() == Field.Form.TENSOR && !field.shape().isEmpty());
  }

  private static List<Integer> itemShape(Field field) {
    return field.shape().subList(1, field.shape().size());
  }

  private static Field withRoom(Field field, int room, Field.Form form) {
    List<Integer> shape = Stream.concat(Stream.of(room), itemShape(field).stream()).toList();
    return new Field(field.name(), field.type(), shape, form, field.fill());
  }

  /** Returns it with room for the longer texts and lists of samples that have yet to come. */
  static Field roomy(SourceField own) {
    Field field = own.field();
    if (own.lengths().isPresent()) {
      return withRoom(
          field, Math.max(MIN_ITEMS, GROWTH * field.shape().getFirst()), Field.Form.PADDED);
    }
    return field.form() == Field.Form.TENSOR
        ? field
        : withRoom(
            field, Math.max(MIN_TEXT_BYTES, GROWTH * field.shape().getFirst()), field.form());
  }

  static String describe(Field field) {
    if (field.isRagged()) {
      return "a list of " + field.typeName() + (itemShape(field).isEmpty() ? "" : itemShape(field));
    }
    return field.typeName() + (isList(field) ? field.shape() : "");
  }

  /**
   * Returns the field that serves the members' fields of its name, whoever the members then are.
   */
  static SourceField serving(Field united, boolean hasLengths, Supplier<Members> members) {
    SourceField.ValueWriter writer =
        (sample, stored, row) -> {
          Members now = members.get();
          Members.Place place = now.placeOf(sample);
          SourceField own = Objects.requireNonNull(now.fieldsOf(place.member()).get(united.name()));
          if (united.isRagged()) {
            fillList(own, place.sample(), stored, new RaggedRow(united, row));
          } else {
            own.valueWriter().fill(place.sample(), stored, row);
          }
        };
    return new SourceField(
        united,
        writer,
        Optional.of(united).filter(_ -> hasLengths).map(_ -> lengthsOf(united, members)));
  }

  private static SourceField lengthsOf(Field united, Supplier<Members> members) {
    return new SourceField(
        new Field(united.name() + "_length", ElementType.INT64, List.of()),
        (sample, stored, row) -> {
          Members now = members.get();
          Members.Place place = now.placeOf(sample);
          SourceField own = Objects.requireNonNull(now.fieldsOf(place.member()).get(united.name()));
          if (own.lengths().isPresent()) {
            own.lengths().get().valueWriter().fill(place.sample(), stored, row);
          } else {
            row.set(JAVA_LONG, 0, own.field().shape().getFirst());
          }
        });
  }

  private static void fillList(SourceField own, int sample, StoredSample stored, RaggedRow target)
      throws BadSampleException {
    Field field = own.field();
    try {
      own.valueWriter()
          .fill(sample, stored, field.isRagged() ? target.row() : target.allocate(field.shape()));
    } catch (IndexOutOfBoundsException e) {
      throw new BadSampleException(
          "its %s has over %s, which is the room that the stream started with"
              .formatted(field.name(), Units.count(target.field().shape().getFirst(), "item")),
          e);
    }
  }
}
