package io.batchbus.arrow;

import io.batchbus.ElementType;
import io.batchbus.pipeline.source.table.TableFile.ColumnType;
import io.batchbus.pipeline.source.table.TableFile.Kind;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Predicate;
import org.apache.arrow.flatbuf.Decimal;
import org.apache.arrow.flatbuf.Field;
import org.apache.arrow.flatbuf.FixedSizeList;
import org.apache.arrow.flatbuf.FloatingPoint;
import org.apache.arrow.flatbuf.Int;
import org.apache.arrow.flatbuf.Precision;
import org.apache.arrow.flatbuf.Schema;
import org.apache.arrow.flatbuf.Type;
import org.apache.arrow.flatbuf.Union;
import org.apache.arrow.flatbuf.UnionMode;

/**
 * A field of the schema, and its place in a record batch. A batch has a node and some buffers for
 * each field, depth first. A field of views has further buffers, whose count the batch gives.
 *
 * @param place the nodes, fixed buffers and fields of views that come before it
 * @param isEncoded whether it holds indices into a dictionary, whose batches start at place 0
 */
record IpcField(Field field, List<IpcField> children, Place place, boolean isEncoded) {
  private static final int MAX_DEPTH = 64;
  private static final int MAX_FIELDS = 100_000;

  record Place(int node, int buffer, int views) {
    static final Place FIRST = new Place(0, 0, 0);
  }

  /** Numbers fields in the order of a batch. */
  private static final class Numbering {
    private Place next = Place.FIRST;

    IpcField add(Field field, boolean isEncoded, int depth) throws IOException {
      Place place = next;
      if (depth > MAX_DEPTH || place.node() > MAX_FIELDS) {
        throw new IOException("its schema has too many fields");
      }
      next =
          new Place(
              place.node() + 1,
              place.buffer() + (isEncoded ? 2 : buffersOf(field)),
              place.views() + (!isEncoded && hasViews(field) ? 1 : 0));
      List<IpcField> children = new ArrayList<>();
      for (int n = 0; !isEncoded && n < field.childrenLength(); n++) {
        Field child = field.children(n);
        children.add(add(child, child.dictionary() != null, depth + 1));
      }
      return new IpcField(field, children, place, isEncoded);
    }
  }

  static List<IpcField> allOf(Schema schema) throws IOException {
    Numbering numbering = new Numbering();
    List<IpcField> fields = new ArrayList<>();
    for (int n = 0; n < schema.fieldsLength(); n++) {
      Field field = schema.fields(n);
      fields.add(numbering.add(field, field.dictionary() != null, 0));
    }
    return fields;
  }

  private static int buffersOf(Field field) throws IOException {
    return switch (field.typeType()) {
      case Type.Null, Type.RunEndEncoded -> 0;
      case Type.Struct_, Type.FixedSizeList -> 1;
      case Type.Union -> ((Union) field.type(new Union())).mode() == UnionMode.Dense ? 2 : 1;
      case Type.Binary, Type.LargeBinary, Type.Utf8, Type.LargeUtf8 -> 3;
      case Type.ListView, Type.LargeListView -> 3;
      default -> {
        if (field.typeType() <= Type.NONE || field.typeType() >= Type.names.length) {
          throw new IOException("it has a column of an unknown type");
        }
        yield 2;
      }
    };
  }

  private static boolean hasViews(Field field) {
    return field.typeType() == Type.BinaryView || field.typeType() == Type.Utf8View;
  }

  String name() {
    return Objects.requireNonNullElse(field.name(), "");
  }

  /**
   * Returns the field of its dictionary's batches. A dictionary of lists or structs is not read.
   */
  IpcField dictionary() {
    return new IpcField(field, List.of(), Place.FIRST, false);
  }

  ColumnType indexType() {
    Int index = field.dictionary().indexType();
    return index == null ? ColumnType.of(ElementType.INT32) : integersOf(index);
  }

  private static ColumnType integersOf(Int type) {
    return ColumnType.ofIntegers(type.bitWidth(), type.isSigned());
  }

  Decimal decimal() {
    return (Decimal) field.type(new Decimal());
  }

  int listSize() {
    return ((FixedSizeList) field.type(new FixedSizeList())).listSize();
  }

  ColumnType type() {
    if (isEncoded && field.childrenLength() > 0) {
      return ColumnType.OTHER;
    }
    return switch (field.typeType()) {
      case Type.Bool -> ColumnType.of(ElementType.BOOL);
      case Type.Int -> integersOf((Int) field.type(new Int()));
      case Type.FloatingPoint ->
          switch (((FloatingPoint) field.type(new FloatingPoint())).precision()) {
            case Precision.HALF -> ColumnType.of(ElementType.FLOAT16);
            case Precision.SINGLE -> ColumnType.of(ElementType.FLOAT32);
            default -> ColumnType.of(ElementType.FLOAT64);
          };
      case Type.Decimal -> ColumnType.ofDecimals(decimal().scale());
      case Type.Utf8, Type.LargeUtf8, Type.Utf8View -> ColumnType.of(Kind.TEXT);
      case Type.Binary, Type.LargeBinary, Type.BinaryView -> ColumnType.of(Kind.BYTES);
      case Type.List, Type.LargeList -> children.getFirst().type().inList();
      case Type.FixedSizeList ->
          listSize() > 0 ? children.getFirst().type().inList() : ColumnType.OTHER;
      case Type.Struct_ ->
          bytes().isEmpty()
              ? ColumnType.OTHER
              : ColumnType.of(path().isPresent() ? Kind.FILE : Kind.BYTES);
      default -> ColumnType.OTHER;
    };
  }

  /** Returns a struct's bytes. pyarrow gives them the null type if no row has any. */
  Optional<IpcField> bytes() {
    return child(
        "bytes",
        child ->
            child.field.typeType() == Type.Null
                ? path().isPresent()
                : child.children.isEmpty() && child.type().kind() == Kind.BYTES);
  }

  Optional<IpcField> path() {
    return child("path", child -> child.type().equals(ColumnType.of(Kind.TEXT)));
  }

  private Optional<IpcField> child(String name, Predicate<IpcField> fits) {
    return children.stream()
        .filter(child -> child.name().equals(name) && fits.test(child))
        .findFirst();
  }

  /** Returns a struct's members by their names. A list of structs has a list for each member. */
  Map<String, IpcField> members() {
    Map<String, IpcField> members = new LinkedHashMap<>();
    if (field.typeType() == Type.Struct_) {
      children.forEach(child -> members.put(child.name(), child));
    } else if (field.typeType() == Type.List || field.typeType() == Type.LargeList) {
      children.stream()
          .filter(child -> child.field.typeType() == Type.Struct_)
          .flatMap(struct -> struct.children.stream())
          .forEach(
              member ->
                  members.put(member.name(), new IpcField(field, List.of(member), place, false)));
    }
    return members;
  }

  /** Returns the field of the values inside all its lists. */
  IpcField leaf() {
    return children.isEmpty() ? this : children.getFirst().leaf();
  }
}
