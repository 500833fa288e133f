package io.batchbus.pipeline.sample;

import io.batchbus.ElementType;
import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.OptionalInt;
import java.util.stream.Stream;

/**
 * A field that a recipe makes of a sample's file.
 *
 * @param views if it has a number, that is the length of the field's first axis
 * @param isShared false if only a model reads it
 */
public record Output<C>(String name, OptionalInt views, boolean isShared, C chain) {
  public int count() {
    return views.orElse(1);
  }

  public Field field(ElementType type, List<Integer> shapeOfView) {
    return new Field(
        name, type, Stream.concat(views.stream().boxed(), shapeOfView.stream()).toList());
  }

  public String lengthName() {
    return name + "_length";
  }

  /** Returns the field that tells how much of each view is no padding. */
  public Field lengthField() {
    return new Field(lengthName(), ElementType.INT64, views.stream().boxed().toList());
  }

  /** Returns one view's part of a row's field. */
  public MemorySegment part(MemorySegment field, int view) {
    long bytes = field.byteSize() / count();
    return field.asSlice(view * bytes, bytes);
  }
}
