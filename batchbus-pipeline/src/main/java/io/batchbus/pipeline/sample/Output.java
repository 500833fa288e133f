package io.batchbus.pipeline.sample;

import io.batchbus.ElementType;
import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.OptionalInt;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * A field that a recipe makes of a sample's file.
 *
 * @param views if present, the length of the field's first axis
 */
public record Output<C extends Chain>(String name, OptionalInt views, Reader reader, C chain) {
  /** Who reads the field. Python steps take pictures of any size. */
  public enum Reader {
    CONSUMER,
    MODEL,
    PYTHON
  }

  public boolean isShared() {
    return reader == Reader.CONSUMER;
  }

  /** Returns it with the class of chain that its kind of sample has made. */
  public <T extends Chain> Output<T> as(Class<T> type) {
    return new Output<>(name, views, reader, type.cast(chain));
  }

  public int count() {
    return views.orElse(1);
  }

  public Field field(List<Integer> shapeOfView) {
    return new Field(
        name, chain.type(), Stream.concat(views.stream().boxed(), shapeOfView.stream()).toList());
  }

  /** Returns a field whose rows may have any shape with up to that many values. */
  public Field raggedField(List<Integer> room, Field.Form form) {
    return new Field(name, chain.type(), room, form);
  }

  public String lengthName() {
    return name + "_length";
  }

  /** Returns the name of the field that tells a picture's height and width, if those vary. */
  public String sizeName() {
    return name + "_size";
  }

  /** Returns the field that tells how much of each view is no padding. */
  public Field lengthField() {
    return new Field(lengthName(), ElementType.INT64, views.stream().boxed().toList());
  }

  /** Returns one view's part of a row, whose fields are found by name. */
  public MemorySegment tensor(Function<String, MemorySegment> row, int view) {
    MemorySegment field = row.apply(name);
    long bytes = field.byteSize() / count();
    return field.asSlice(view * bytes, bytes);
  }
}
