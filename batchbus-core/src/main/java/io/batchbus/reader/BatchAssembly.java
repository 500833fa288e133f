package io.batchbus.reader;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.batch.Node;
import io.batchbus.text.Printable;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Joins slices into one batch, and makes each tensor a view or a copy of them. */
final class BatchAssembly {
  private static final int ALIGNMENT = 64;

  /** Lends rows of the pool for as long as an arena lives, unless they are better copied. */
  interface Views {
    Optional<MemorySegment> view(List<RegionViews.Span> spans, List<RowSlice> slices, Arena batch);
  }

  private final Arena arena;
  private final @Nullable Views views;
  private final boolean whole;
  private final Padding padding;
  private final List<String> trail = new ArrayList<>();

  /** Without views it only copies. */
  BatchAssembly(Arena arena, @Nullable Views views, boolean whole, Padding padding) {
    this.arena = arena;
    this.views = views;
    this.whole = whole;
    this.padding = padding;
  }

  Node join(List<RowSlice> slices) {
    RowSlice first = slices.getFirst();
    return whole
        ? keep(first.content(), first)
        : join(slices.stream().map(RowSlice::content).toList(), slices);
  }

  /** Returns all of a node. */
  private Node keep(Node node, RowSlice slice) {
    return switch (node) {
      case Node.Value value -> value;
      case Node.Branch branch ->
          branch.with(branch.children().stream().map(child -> keep(child, slice)).toList());
      case Node.Tensor tensor -> gather(List.of(tensor), List.of(slice), tensor.shape());
    };
  }

  private Node join(List<Node> nodes, List<RowSlice> slices) {
    Node first = nodes.getFirst();
    for (Node other : nodes) {
      if (!isSame(other, first) && !form(first).equals(form(other))) {
        throw mismatch(
            "is %s in one and %s in the next. Set no batch size to get whole batches, or leave that"
                    .formatted(form(first), form(other))
                + " part out with fields()");
      }
    }
    if (first instanceof Node.Tensor tensor && !tensor.shape().isEmpty()) {
      return joinRows(nodes, slices);
    }
    if (!(first instanceof Node.Branch branch)) {
      return keep(first, slices.getFirst());
    }
    Double fill = branch.perRow() ? padding.ragged().get(branch.name()) : null;
    if (fill != null) {
      return padRagged(nodes, slices, fill);
    }
    List<Node> children = new ArrayList<>();
    for (int i = 0; i < (branch.perRow() ? nodes.size() : branch.children().size()); i++) {
      int number = i;
      if (branch.perRow()) {
        RowSlice slice = slices.get(i);
        childrenOf(nodes.get(i))
            .subList((int) slice.start(), (int) slice.start() + slice.rows())
            .forEach(row -> children.add(keep(row, slice)));
      } else {
        trail.add(branch.label(i));
        children.add(
            join(nodes.stream().map(node -> childrenOf(node).get(number)).toList(), slices));
        trail.removeLast();
      }
    }
    return branch.with(children);
  }

  @SuppressWarnings("ReferenceEquality") // Comparing contents would read every row of the pool.
  private static boolean isSame(Node one, Node other) {
    return one == other;
  }

  private static List<Node> childrenOf(Node branch) {
    return ((Node.Branch) branch).children();
  }

  private Node padRagged(List<Node> nodes, List<RowSlice> slices, double fill) {
    List<Node.Tensor> parts = new ArrayList<>();
    for (int i = 0; i < nodes.size(); i++) {
      int start = (int) slices.get(i).start();
      for (Node row : childrenOf(nodes.get(i)).subList(start, start + slices.get(i).rows())) {
        Node.Tensor tensor = (Node.Tensor) row;
        List<Long> shape = Stream.concat(Stream.of(1L), tensor.shape().stream()).toList();
        parts.add(new Node.Tensor(tensor.type(), shape, tensor.data(), Node.Tensor.PRIVATE));
      }
    }
    return pad(parts, shapeOf(parts), fill);
  }

  /** Returns the shape that holds the parts one after another. */
  private static List<Long> shapeOf(List<Node.Tensor> parts) {
    List<Long> shape = new ArrayList<>(Collections.nCopies(parts.getFirst().shape().size(), 0L));
    for (Node.Tensor part : parts) {
      shape.set(0, shape.getFirst() + part.shape().getFirst());
      for (int axis = 1; axis < shape.size(); axis++) {
        shape.set(axis, Math.max(shape.get(axis), part.shape().get(axis)));
      }
    }
    return shape;
  }

  private Node joinRows(List<Node> nodes, List<RowSlice> slices) {
    List<Node.Tensor> parts = new ArrayList<>();
    for (RowSlice slice : slices) {
      parts.add(rowsOf((Node.Tensor) nodes.get(parts.size()), slice));
    }
    List<Long> shape = shapeOf(parts);
    List<Long> row = shape.subList(1, shape.size());
    boolean even =
        parts.stream().allMatch(part -> part.shape().subList(1, shape.size()).equals(row));
    return even ? gather(parts, slices, shape) : pad(parts, shape, padValue());
  }

  private static Node.Tensor rowsOf(Node.Tensor tensor, RowSlice slice) {
    List<Long> shape = new ArrayList<>(tensor.shape());
    shape.set(0, (long) slice.rows());
    long skipped = slice.start() * tensor.rowBytes();
    return new Node.Tensor(
        tensor.type(),
        shape,
        tensor.data().asSlice(skipped, slice.rows() * tensor.rowBytes()),
        tensor.offset() == Node.Tensor.PRIVATE ? Node.Tensor.PRIVATE : tensor.offset() + skipped);
  }

  /** Puts the parts side by side. */
  private Node gather(List<Node.Tensor> parts, List<RowSlice> slices, List<Long> shape) {
    Optional<MemorySegment> view = Optional.empty();
    if (views != null
        && parts.getFirst().tensorBytes() > 0
        && parts.stream().noneMatch(part -> part.offset() == Node.Tensor.PRIVATE)) {
      List<RegionViews.Span> spans =
          parts.stream()
              .map(part -> new RegionViews.Span(part.offset(), part.offset() + part.tensorBytes()))
              .toList();
      view = views.view(spans, slices, arena);
    }
    MemorySegment data = view.orElseGet(() -> copy(parts));
    return new Node.Tensor(parts.getFirst().type(), shape, data, Node.Tensor.PRIVATE);
  }

  private MemorySegment copy(List<Node.Tensor> parts) {
    MemorySegment copy =
        arena.allocate(parts.stream().mapToLong(Node::tensorBytes).sum(), ALIGNMENT);
    long at = 0;
    for (Node.Tensor part : parts) {
      copy.asSlice(at).copyFrom(part.data());
      at += part.tensorBytes();
    }
    return copy;
  }

  private double padValue() {
    String field = String.join(".", trail);
    return padding
        .of(field)
        .orElseThrow(
            () ->
                mismatch(
                    "has rows of unequal shape. To pad them at the end, set padValue(\"%s\", 0);"
                            .formatted(field)
                        + " or set no batch size"));
  }

  private Node pad(List<Node.Tensor> parts, List<Long> shape, double value) {
    ElementType type = parts.getFirst().type();
    MemorySegment element =
        Padding.element(type, value)
            .orElseThrow(() -> mismatch("is %s, which cannot hold %s".formatted(type, value)));
    long bytes = shape.stream().reduce((long) type.byteSize(), Math::multiplyExact);
    Node.Tensor padded =
        new Node.Tensor(type, shape, arena.allocate(bytes, ALIGNMENT), Node.Tensor.PRIVATE);
    // An arena gives zeros.
    for (long at = 0; value != 0 && at < bytes; at += type.byteSize()) {
      MemorySegment.copy(element, 0, padded.data(), at, type.byteSize());
    }
    long row = 0;
    for (Node.Tensor part : parts) {
      long rows = part.shape().getFirst();
      List<Long> room = new ArrayList<>(shape);
      room.set(0, rows);
      MemorySegment target =
          padded.data().asSlice(row * padded.rowBytes(), rows * padded.rowBytes());
      copyIntoCorner(part.data(), part.shape(), target, room);
      row += rows;
    }
    return padded;
  }

  private static void copyIntoCorner(
      MemorySegment from, List<Long> shape, MemorySegment to, List<Long> room) {
    if (shape.size() == 1 || from.byteSize() == 0) {
      to.copyFrom(from);
      return;
    }
    long fromBytes = from.byteSize() / shape.getFirst();
    long toBytes = to.byteSize() / room.getFirst();
    for (long i = 0; i < shape.getFirst(); i++) {
      copyIntoCorner(
          from.asSlice(i * fromBytes, fromBytes),
          shape.subList(1, shape.size()),
          to.asSlice(i * toBytes, toBytes),
          room.subList(1, room.size()));
    }
  }

  /** Describes all that must agree between the batches whose rows are joined. */
  private static String form(Node node) {
    return switch (node) {
      case Node.Value(Node.Bytes(ByteBuffer bytes)) -> "bytes #" + bytes.hashCode();
      case Node.Value value -> String.valueOf(value.value());
      case Node.Tensor tensor when tensor.shape().isEmpty() ->
          tensor.type() + " " + Arrays.toString(tensor.data().toArray(ValueLayout.JAVA_BYTE));
      case Node.Tensor tensor -> "%d-d %s".formatted(tensor.shape().size(), tensor.type());
      case Node.Branch branch -> branch.perRow() ? "a list of rows" : "made of " + branch.labels();
    };
  }

  private BatchbusException mismatch(String problem) {
    String path = trail.stream().map(label -> "." + label).collect(Collectors.joining());
    return new BatchbusException(
        Printable.of(
            "cannot join the rows of two of the producer's batches: batch" + path + " " + problem));
  }
}
